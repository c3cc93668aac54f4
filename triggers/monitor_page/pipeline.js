// One pipeline: its steps, its recent runs, its triggers and its watermarks.

import { get, pipelinePath, post, queryString } from "./api.js";
import { h, show } from "./dom.js";
import { openRunForm } from "./form.js";
import { count, dateTime } from "./format.js";
import { NARROW, pipelineGraph } from "./graph.js";
import { offerBackfill, offerReset } from "./operations.js";
import { notice, runLink } from "./parts.js";
import { runsTable } from "./runs.js";
import { trend } from "./trend.js";
import { triggersCard } from "./triggers.js";

const LISTED_RUNS = 5;
const LISTED_WATERMARKS = 200;

export function pipelineView(name, refresh) {
  const [title, buttons, blockers, steps, chart, triggers, marks] = [...Array(7)].map(() => h("div", {}));
  const messages = h("div", { role: "alert" });
  const table = runsTable();
  const allRuns = h("a", { href: `#/runs?${queryString({ pipeline: name })}` }, "All runs");
  const sections = h("div", { hidden: "" },
    steps,
    section("Recent runs", allRuns, chart, table.element),
    section("Triggers", null, triggers),
    marks);

  function tell(text, status = "Succeeded") {
    messages.replaceChildren(notice(text, status));
    refresh();
  }

  const actions = {
    run: () => openRunForm(name),
    backfill: () => offerBackfill(name, tell),
    reset: (step) => offerReset(name, step, tell),
    pause: () => act("pause", "Its triggers are paused. Runs under way go on."),
    resume: () => act("resume", "Its triggers are no longer paused."),
  };

  function act(action, text) {
    post(`${pipelinePath(name)}/${action}`).then(() => tell(text), (e) => tell(e.message, "Failed"));
  }

  return {
    title: name,
    element: h("div.pipeline", {}, h("div.heading", {}, title, buttons), messages, blockers, sections),
    load: () => get(`${pipelinePath(name)}/page`),
    draw({ runs, graph, watermarks, ...pipeline }) {
      const { folder, description, error } = pipeline;
      const minute = Math.floor(Date.now() / 60000); // "3 min ago" ages.
      show(title, { name: pipeline.name, folder, description }, heading);
      show(buttons, offered(pipeline), (kinds) => toolbar(kinds, actions));
      show(blockers, error, () => h("div.blockers", {}, error && notice(error.replace(/\. (?=[A-Z])/g, ".\n"))));
      show(steps, { graph, error, isNarrow: NARROW.matches }, stepsSection);
      show(chart, runs.filter((run) => run.ended), trend);
      table.draw(runs.slice(0, LISTED_RUNS));
      show(triggers, { ...pipeline, minute }, triggersCard);
      show(marks, watermarks, () => watermarksSection(watermarks, actions.reset));
      [sections.hidden, table.element.hidden] = [false, !runs.length];
      return runs.some((run) => run.status === "Running") ? "running" : "idle";
    },
  };
}

function section(name, aside, ...content) {
  return h("section", { "aria-label": name }, h("div.heading", {}, h("h2", {}, name), aside), content);
}

function heading({ name, folder, description }) {
  return h("div", {},
    folder && h("a.crumb", { href: `#/?${queryString({ q: folder })}` }, folder),
    h("h1", {}, name), h("p.muted", {}, description));
}

function offered({ paused, error, takes_date, schedule, watch, triggers }) {
  const hasTriggers = schedule || watch || triggers.length > 0;
  return [paused ? "resume" : hasTriggers && "pause", takes_date && "backfill", !error && "run"];
}

function toolbar(kinds, actions) {
  const labels = { pause: "Pause", resume: "Resume", backfill: "Backfill", run: "Run now" };
  return h("div.toolbar", {}, kinds.filter(Boolean).map((kind) =>
    h(kind === "run" ? "button.primary" : "button", {
      id: `to-${kind}`,
      onclick: ({ detail }) => detail < 2 && actions[kind](), // Resume takes Pause's place.
    }, labels[kind])));
}

function stepsSection({ graph, error }) {
  if (!graph?.boxes.length) {
    const why = graph ? "It has no steps." : "It is written in Python, so its steps show once it has run.";
    return error ? h("div", {}) : section("Steps", null, h("p.card.padded.muted", {}, why));
  }
  const origin = graph.run && h("a", { href: runLink(graph.run) }, "As in its last run");
  return section("Steps", origin, h("div.card", {}, pipelineGraph(graph.boxes)));
}

function watermarksSection(watermarks, reset) {
  if (!watermarks.length) return h("div", {});
  const button = (id, label, step) =>
    h("button", { id, "aria-label": step && `${label}: ${step}`, onclick: () => reset(step) }, label);
  const unlisted = watermarks.length - LISTED_WATERMARKS;
  return section("Watermarks", watermarks.length > 1 && button("to-reset", "Reset all"),
    h("ul.card.watermarks", {}, watermarks.slice(0, LISTED_WATERMARKS).map((each, at) => h("li", {},
      h("div", {}, h("strong", {}, each.step), each.source && h("small", {}, `${each.source} → ${each.target}`)),
      h("div", {}, position(each)),
      button(`to-reset-${at}`, "Reset watermark", each.step)))),
    unlisted > 0 && h("small", {}, `\`lakefeed watermark\` lists the other ${count(unlisted)}.`));
}

function position({ column, watermark, changed_from, loaded }) {
  return [
    watermark === null
      ? h("span.badge.Interrupted", {}, "Reset")
      : h("code", {}, `${column ?? "watermark"} = ${watermark}`),
    h("small", {}, changed_from === null
      ? loaded && `Loaded ${dateTime(loaded)}`
      : `It was ${changed_from}. The next run carries the change out.`),
  ];
}
