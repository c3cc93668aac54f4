// Backfill and Reset watermark. Each first says what will happen.

import { get, pipelinePath, post } from "./api.js";
import { labelled, openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { eventually } from "./parts.js";

const DAY = 86400000;
const REVIEW = "Review dates";
const RELOADS = {
  append: "What it appended before is replaced, so no row is doubled. Rows that the source no longer "
    + "has are lost. A table that this copy didn't create must be emptied first.",
  upsert: "Rows are updated or added by their key, and none is deleted.",
  replace: "The target is replaced, as by every run.",
};
const ANY_RELOAD = "If it appends, what it delivered before is replaced, and rows that the source no "
  + "longer has are lost. If it upserts, rows are updated by their key.";

/** `done(text)` is called with what has been started. */
export function offerBackfill(name, done) {
  let reviewed;
  const [from, to] = [1, 2].map(() => h("input", { type: "date" }));
  const concurrency = h("input", { placeholder: "automatic", inputmode: "numeric" });
  const plan = h("div.plan", { role: "status" });
  const button = h("button.primary", {}, REVIEW);
  const asked = () => ({ from: from.value, to: to.value, concurrency: concurrency.value || null });
  const send = (body) => post(`${pipelinePath(name)}/backfill`, JSON.stringify(body));

  function review(dryRun) {
    reviewed = dryRun?.runs.length ? JSON.stringify(asked()) : null;
    plan.replaceChildren(dryRun ? planned(dryRun) : "");
    button.textContent = reviewed ? `Start ${count(dryRun.runs.length, "run")}` : REVIEW;
  }

  const close = openDialog({
    title: `Backfill ${name}`,
    content: [
      h("p.muted", {}, "A run for each date that has no successful one. It moves no watermark."),
      h("div.fields.dates", { oninput: () => review(null) },
        labelled("from", from, { label: "From", required: true }),
        labelled("to", to, { label: "To", required: true }),
        labelled("concurrency", concurrency, { label: "Dates at a time" })),
      plan,
    ],
    button,
    async submit() {
      const shown = JSON.stringify(asked());
      if (reviewed === shown) {
        const { runs } = await send(asked());
        close();
        return done(`The backfill of ${count(runs.length, "date")} has started.`);
      }
      const dryRun = await send({ ...asked(), dry_run: true });
      if (shown === JSON.stringify(asked())) review(dryRun);
    },
  });
}

function planned({ runs, done }) {
  const dates = (heading, days) => days.length > 0 && [
    h("h3", {}, heading), h("ul", {}, ranges(days).map((each) => h("li", {}, each))),
  ];
  return h("div", {},
    dates(`${count(runs.length, "date")} will run`, runs.map((run) => run.run_date)),
    !runs.length && h("h3", {}, "There is nothing to run"),
    dates(`${count(done.length, "date")} left out, as done or running`, done));
}

/** Neighbouring dates as one range. */
function ranges(days) {
  const found = [];
  for (const day of days) {
    if (Date.parse(day) - Date.parse(found.at(-1)?.[1]) === DAY) found.at(-1)[1] = day;
    else found.push([day, day]);
  }
  return found.map(([first, last]) => (first === last ? first : `${first} to ${last}`));
}

/** Of one step or, without one, of the whole pipeline. */
export function offerReset(name, step, done) {
  const path = `${pipelinePath(name)}/watermarks`;
  const asked = get(path, { step });
  const close = openDialog({
    title: `Reset the watermark of ${step ?? name}`,
    content: eventually(asked, ({ watermarks }) => h("div.plan", {},
      h("h3", {}, "The next run loads these again, from the start"),
      h("ul.streams", {}, watermarks.map(({ step, source, target, column, watermark, mode }) => h("li", {},
        source ? [h("code", {}, source), " into ", h("code", {}, target)] : h("code", {}, step),
        watermark && h("small", {}, `Now at ${column ?? "watermark"} = ${watermark}`),
        h("p", {}, mode && `Its last load's mode was ${mode}. `, RELOADS[mode] ?? ANY_RELOAD)))),
      h("p.muted", {}, "No data changes until that run."))),
    button: h("button.danger", {}, "Reset watermark"),
    async submit() {
      await asked;
      await post(path, JSON.stringify({ reset: true, step }));
      close();
      done("The next run loads everything again.");
    },
  });
}
