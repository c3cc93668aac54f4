// A pipeline's triggers, and whether they are live.

import { h } from "./dom.js";
import { dateTime, relative } from "./format.js";

const STATES = {
  live: ["Succeeded", "Live"],
  late: ["Interrupted", "Delayed"],
  paused: ["Paused", "Paused"],
  disabled: ["Cancelled", "Not enabled"],
  error: ["Failed", "In error"],
  off: ["Interrupted", "Not firing"],
  unconfirmed: ["Interrupted", "Not confirmed"],
};

function stateBadge({ state }) {
  const [tone, word] = STATES[state];
  return h(`span.badge.${tone}`, {}, word);
}

/** For a row of the list. A time is promised only if something will keep it. */
export function nextRun({ liveness, next_run, schedule, watch, triggers }) {
  if (liveness.state === "none") return h("span.muted", {}, "On demand");
  if (liveness.state === "error") return stateBadge(liveness); // The row shows the error.
  if (liveness.state !== "live") return [stateBadge(liveness), h("small", {}, liveness.reason)];
  return [
    next_run && h("div", { title: schedule },
      `Next ${relative(next_run)}`, h("small", {}, dateTime(next_run))),
    watch && h("div", {}, "When a file lands", h("small", {}, watch)),
    !next_run && triggers.map((each) => h("small", {}, each)),
  ];
}

export function triggersCard({ liveness, paused, next_run, schedule, watch, triggers, passed_over }) {
  if (!liveness || liveness.state === "none") {
    return h("p.card.padded.muted", {}, "It has no trigger, and runs on demand.");
  }
  const when = (iso) => iso && `${dateTime(iso)} (${relative(iso)})`;
  const rows = [
    ["Schedule", schedule && h("code", {}, schedule)],
    ["Watches", watch && h("code", {}, watch)],
    ...triggers.map((each) => ["Trigger", each]),
    ["Next run", liveness.state === "live" && when(next_run)],
    ["Paused since", when(paused)],
    ["Last tick", when(liveness.last_tick)],
    ["Passed over", passed_over],
  ];
  return h("div.card.padded.triggers", {},
    h("p", {}, h("span", { role: "status" }, stateBadge(liveness)), " ", liveness.reason),
    h("dl", {}, rows.filter(([, value]) => value).map(([name, value]) =>
      [h("dt", {}, name), h("dd", {}, value)])));
}
