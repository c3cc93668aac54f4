// One run: its result, its steps, and what can be done about it.

import { get, post, runPath } from "./api.js";
import { weatherChart } from "./chart.js";
import { h, show } from "./dom.js";
import { count, duration, dateTime, secondsBetween } from "./format.js";
import { badge, eventually, facts, notice, pipelineLink, runAnchor } from "./parts.js";
import { offerRerun } from "./rerun.js";
import { stepsSection } from "./steps.js";

export function runView(id, pipelines, refresh) {
  const [title, action, notices, figures, chart, values] = [1, 2, 3, 4, 5, 6].map(() => h("div", {}));
  const problem = h("div", { role: "alert" });
  const steps = stepsSection(refresh);
  const element = h("div.run", {},
    h("div.heading", {}, title, action), notices, problem, figures, steps.element, chart, values);

  async function cancel() {
    problem.replaceChildren();
    await post(`${runPath(id)}/cancel`).catch((error) => problem.append(notice(error.message)));
    refresh();
  }

  return {
    title: id,
    element,
    load: () => get(`${runPath(id)}/graph`, steps.query()),
    draw({ levels, ...run }) {
      const { pipeline, status, trigger, started, chain, parent, mocked } = run;
      const { error, note, alert, noticed, finishing, parameters, variables } = run;
      show(title, { id, pipeline, status, trigger, started, chain, parent, mocked }, heading);
      show(action, actionFor(run), (kind) => actionButton(kind, cancel, () => offerRerun(id)));
      show(notices, { id, status, chain, error, note, alert, noticed, finishing }, noticesOf);
      show(figures, figuresOf(run), tiles);
      steps.draw(levels);
      if (run.ended && pipelines.find((each) => each.name === pipeline)?.uses === "weather") {
        show(chart, run.item_counts, () => eventually(get(`${runPath(id)}/weather`), weatherChart));
      }
      show(values, { parameters, variables }, () => h("div", {},
        valuesSection("Parameters", parameters),
        Object.keys(variables).length > 0 && valuesSection("Variables", variables)));
      if (!run.ended || finishing) return "running";
      // Its alert comes after its end, and so does the end of a rerun.
      const isFresh = secondsBetween(run.ended) < 60 || chain.at(-1)?.status === "Running";
      return isFresh ? "idle" : "ended";
    },
  };
}

/** The rerun that succeeded where this run did not. */
function repairOf({ id, status, chain }) {
  const later = chain.slice(chain.findIndex((each) => each.id === id) + 1);
  return status !== "Succeeded" && later.find((each) => each.status === "Succeeded");
}

function heading(run) {
  return h("div", {},
    h("h1", {},
      h("a", { href: pipelineLink(run.pipeline) }, run.pipeline),
      h("span", { role: "status" }, badge(run.status)),
      repairOf(run) && h("span.badge.Succeeded", {}, "Repaired"),
      run.mocked.length > 0 && h("span.badge.Mocked", {}, "Mocked")),
    h("p.muted", {},
      h("code", {}, run.id), ` · ${dateTime(run.started, "medium")} · ${run.trigger}`,
      run.parent && [" in ", runAnchor(run.parent)]),
    run.chain.length > 0 && h("p.muted", {}, "Reruns: ", run.chain.map(({ id, status }, at) =>
      [at > 0 && " → ", id === run.id ? "this run" : runAnchor(id), ` (${status})`])));
}

function actionFor({ id, status, ended, chain }) {
  if (!ended) return "cancel";
  return status !== "Succeeded" && (chain.at(-1)?.id ?? id) === id ? "rerun" : null;
}

function actionButton(kind, cancel, rerun) {
  // A double click's second half would land on whichever button has taken the first one's place.
  const once = (act) => ({ onclick: ({ detail }) => detail < 2 && act() });
  return h("div", {},
    kind === "cancel" && h("button", once(cancel), "Cancel"),
    kind === "rerun" && h("button.primary", once(rerun), "Rerun what failed"));
}

function noticesOf(run) {
  const repair = repairOf(run);
  // The items below give their own causes.
  const error = run.error?.replace(/(?<=^[\d,]+ of [\d,]+ items failed\.)\n.*/s, "");
  const noticed = run.noticed && h("small", {}, `This was noticed on ${dateTime(run.noticed)}.`);
  return h("div", {},
    repair && notice(["Repaired by the rerun ", runAnchor(repair.id), "."], "Succeeded"),
    error && notice([error, noticed, alertSent(run.alert)], repair ? "Pending" : run.status),
    run.finishing > 0 && notice(`Still finishing: ${count(run.finishing, "step")}.`, "Running"),
    run.alert?.deliveries.map(({ trouble }) => trouble && notice(trouble, "Interrupted")),
    run.note && notice(run.note, "Pending"));
}

function alertSent(alert) {
  if (alert?.state === "held") return h("small", {}, "Its alert will be part of a summary.");
  const reached = alert?.deliveries.filter((each) => !each.error).map((each) => each.channel);
  return reached?.length > 0 && h("small", {}, `Alert sent: ${reached.join(", ")}.`);
}

function figuresOf(run) {
  const { item_counts: own, items_reused: items, rows_reused: rows } = run;
  const total = Object.values(own).reduce((sum, each) => sum + each, items);
  return [
    { name: "Took", value: duration(secondsBetween(run.started, run.ended)) },
    total > 0 && {
      name: "Items done",
      value: `${count((own.Succeeded ?? 0) + items)} / ${count(total)}`,
      remark: items > 0 && `${count(items)} reused`,
    },
    { name: "Rows read", value: count(run.rows_read) },
    { name: "Written", value: count(run.rows_written), remark: rows > 0 && `and ${count(rows)} reused` },
    { name: "Rejected", value: count(run.rows_rejected), bad: run.rows_rejected > 0 },
    { name: "Skipped", value: count(run.rows_skipped) },
  ].filter(Boolean);
}

function tiles(figures) {
  return h("dl.card.tiles", {}, figures.map(({ name, value, bad, remark }) =>
    h("div", {}, h("dt", {}, name),
      h(bad ? "dd.bad" : "dd", {}, value, remark && [" ", h("small", {}, remark)]))));
}

function valuesSection(name, values) {
  return h("section", {}, h("h2", {}, name), h("div.card.padded", {}, facts(values)));
}
