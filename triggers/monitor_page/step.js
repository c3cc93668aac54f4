// An open step: what it was given, what it gave, and what became of its rows.

import { get, runPath } from "./api.js";
import { h } from "./dom.js";
import { count, duration, dateTime, secondsBetween } from "./format.js";
import { dataTable, eventually, facts, notice, runAnchor } from "./parts.js";

export function stepDetails(runId, step, { definition = {} }) {
  const path = `${runPath(runId)}/items/${step.position}`;
  const isHolder = step.kind === "loop" || step.kind === "group";
  const input = isHolder && !/^\d/.test(step.position) ? definition : step.input;
  const isObject = step.output?.constructor === Object;
  const { note, ...output } = isObject ? step.output : step.output === null ? {} : { value: step.output };
  const copy = output.mode && (output.types || output.expectations || output.watermark) && copyFacts(output);
  return h("div.details", {},
    step.expression && part("Failed expression", failedExpression(step.expression), "wide"),
    h("p.wide.muted", {}, history(step)),
    values("Input", input),
    !isHolder && values("Output", copy ? copy.rest : output),
    copy?.parts,
    step.rejects.length > 0 && part("Rejected rows", eventually(get(`${path}/rejects`), rejectedRows), "wide"),
    step.files.length > 0 && part("What it wrote", preview(path, step.files), "wide"),
    step.files.length === 0 && step.has_sample && part("Arguments sent", preview(path, []), "wide"));
}

function part(name, content, width) {
  return h(width ? `div.${width}` : "div", {}, h("h4", {}, name), content);
}

function values(name, given) {
  return Object.keys(given).length > 0 && part(name, facts(given));
}

function history(step) {
  const rows = ["read", "written", "rejected", "skipped"]
    .map((name) => `${count(step[`rows_${name}`])} ${name}`).join(", ");
  return [
    step.reused_from && ["Reused from ", runAnchor(step.reused_from)],
    step.child && ["Child run ", runAnchor(step.child)],
    step.started ? `Started ${dateTime(step.started, "medium")}` : "Not started",
    step.started && step.ended && `took ${duration(secondsBetween(step.started, step.ended))}`,
    step.attempts > 0 && count(step.attempts, "attempt"),
    (step.rows_read > 0 || step.files.length > 0) && `rows: ${rows}`,
  ].filter(Boolean).map((each, at) => [at > 0 && " · ", each]);
}

function failedExpression({ text, part }) {
  const at = text.indexOf(part);
  return h("code.expression", {}, text.slice(0, at), h("mark", {}, part), text.slice(at + part.length));
}

/** The facts of a copy that have a place of their own, and the `rest` of its output. */
function copyFacts({ types, new_columns: added = [], expectations, since, watermark, ...rest }) {
  const column = ([name, type]) =>
    h("li", {}, name, " ", h("code", {}, type), added.includes(name) && [" ", h("mark", {}, "new")]);
  const verdict = ([name, fault]) => h("li", {},
    h(`span.badge.${fault ? "Failed" : "Succeeded"}`, {}, fault ? "Not met" : "Met"),
    " ", h("code", {}, name), fault && ` ${fault}`);
  const parts = [
    (since || watermark) && part("Watermark", facts({ "read from": since ?? "the start", "left at": watermark ?? "unmoved" })),
    expectations && part("Expectations", h("ul.verdicts", {}, Object.entries(expectations).map(verdict))),
    types && part("Columns", h("ul.types", {}, Object.entries(types).map(column)), "wide"),
  ];
  return { rest, parts };
}

function rejectedRows({ rows, total, files }) {
  const cells = rows.map(({ position, reason, row }) => [position, reason, row]);
  return h("div.rejects", {},
    dataTable("Rejected rows", ["Where", "Reason", "Row"], cells),
    h("small", {}, `${count(rows.length)} of ${count(total)}, from ${files.join(", ")}`));
}

function preview(path, files) {
  const load = (file) => eventually(get(`${path}/preview`, { file }), writtenRows);
  const place = h("div", {}, load(0));
  const picker = h("select", {
    "aria-label": "File",
    onchange: () => place.replaceChildren(load(picker.selectedIndex)),
  }, files.map((file) => h("option", {}, file)));
  return [files.length > 1 && picker, place];
}

function writtenRows({ source, columns, rows, shows, note }) {
  if (shows === "nothing") return notice(note, "Pending");
  const caption = {
    file: `${count(rows.length, "row")} from the top of ${source}`,
    sample: source
      ? `The first ${count(rows.length, "row")} that this step sent to ${source}`
      : `Those of the first ${count(rows.length, "call")}`,
    table: `${count(rows.length, "row")} from the top of ${source} as it is now, whichever run wrote them`,
  };
  return h("div", {},
    rows.length > 0 && dataTable(source ?? "Arguments", columns, rows), h("small", {}, caption[shows]));
}
