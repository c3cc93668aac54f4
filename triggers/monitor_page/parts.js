// Pieces that several views share.

import { runPath } from "./api.js";
import { h } from "./dom.js";
import { json } from "./format.js";

const LONGEST_VALUE = 4000;

export function badge(status) {
  return h(`span.badge.${status}`, {}, status);
}

export function runLink(id) {
  return `#/${runPath(id)}`;
}

export function runAnchor(id) {
  return h("a", { href: runLink(id) }, id);
}

export function pipelineLink(name) {
  return `#/pipelines/${encodeURIComponent(name)}`;
}

/** Of a run in a list. */
export function outcomeOf(run) {
  return run.repaired_by ? "Repaired" : run.status;
}

export function notice(text, status = "Failed") {
  return h(`p.notice.${status}`, {}, text);
}

/** An object's names and values. */
export function facts(values) {
  const rows = Object.entries(values).map(([name, value]) => {
    const text = typeof value === "string" ? value : json(value);
    const shown = text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
    return [h("dt", {}, name), h(value === null ? "dd.muted" : "dd", {}, shown)];
  });
  return rows.length ? h("dl.facts", {}, rows) : h("p.muted", {}, "None");
}

/** Rows of text, which scroll within the page. */
export function dataTable(label, columns, rows) {
  const cell = (value) => (value === null ? h("td.muted", {}, "null") : h("td", {}, value));
  return h("div.scroller", { tabindex: 0, role: "region", "aria-label": label },
    h("table", {},
      h("thead", {}, h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name)))),
      h("tbody", {}, rows.map((row) => h("tr", {}, row.map(cell))))));
}

/** An element that shows `draw(value)` once `promise` has given it, or else the error. */
export function eventually(promise, draw) {
  const place = h("div", {}, h("p.muted", {}, "Loading…"));
  promise.then(draw, (error) => notice(error.message)).then((it) => place.replaceChildren(it));
  return place;
}
