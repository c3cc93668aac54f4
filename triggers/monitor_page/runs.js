// The list of runs. Its filters and its page live in the address, so that a view can be shared.

import { get, queryString } from "./api.js";
import { h, showAll } from "./dom.js";
import { count, duration, dateTime, secondsBetween } from "./format.js";
import { badge, outcomeOf, runAnchor, runLink } from "./parts.js";

const STATUSES = ["Running", "Succeeded", "Failed", "Cancelled", "Interrupted"];
const COLUMNS = ["Run", "Status", "Trigger", "Started"];
const NUMBERS = ["Took", "Read", "Written", "Rejected"];
const DATES = { type: "date", min: "1971-01-01", max: "2999-12-31" };
const newerPages = new Map(); // By a page's cursor, that of the page from which it was reached.

export function runsView(search, pipelines, refresh) {
  const wanted = wantedBy(search);
  const table = runsTable();
  const names = pipelines.map((each) => each.name);
  let next;

  function go(change, method) {
    Object.assign(wanted, change);
    history[method](null, "", `#/runs?${queryString(wanted)}`);
    next = null;
    refresh();
  }

  const filters = h("form.filters", {
    // While a year is being typed, it is 0002 and then 0020.
    onchange: ({ target: { name, value, validity } }) =>
      validity.valid && go({ [name]: value, after: "" }, "replaceState"),
  },
    filter("Pipeline", choice("pipeline", [...names, wanted.pipeline]), wanted),
    filter("Status", choice("status", [...STATUSES, wanted.status]), wanted),
    filter("From", h("input", { ...DATES, name: "since" }), wanted),
    filter("To", h("input", { ...DATES, name: "until" }), wanted));
  const newer = h("button", {
    onclick: () => wanted.after && go({ after: newerPages.get(wanted.after) }, "pushState"),
  });
  const older = h("button", {
    onclick() {
      if (!next) return;
      newerPages.set(next, wanted.after);
      go({ after: next }, "pushState");
    },
  }, "Older");
  const pages = h("div.actions", { hidden: "" }, newer, older);

  return {
    title: "Runs",
    element: h("div", {}, h("h1", {}, "Runs"), filters, table.element, pages),
    load: () => get("runs", wanted),
    draw(page) {
      table.draw(page.runs);
      next = page.next;
      newer.textContent = wanted.after && !newerPages.has(wanted.after) ? "Newest" : "Newer";
      // `disabled` would drop the focus.
      [newer.ariaDisabled, older.ariaDisabled] = [!wanted.after, !next];
      pages.hidden = !wanted.after && !next;
      return page.runs.some((run) => run.status === "Running") ? "running" : "idle";
    },
  };
}

export function runsTable() {
  const rows = h("tbody", {});
  const empty = h("p.empty", { hidden: "" }, "No runs match. Start one from Pipelines.");
  return {
    element: h("div.card", {},
      h("table.runs", {},
        h("thead", {}, h("tr", {},
          COLUMNS.map((name) => h("th", { scope: "col" }, name)),
          NUMBERS.map((name) => h("th.number", { scope: "col" }, name)))),
        rows),
      empty),
    draw(runs) {
      const timed = runs.map((run) => ({ ...run, took: secondsBetween(run.started, run.ended) }));
      showAll(rows, timed, (run) => run.id, row);
      empty.hidden = runs.length > 0;
    },
  };
}

/** A value that no control offers is still sent, for the server to say what is wrong with it. */
function wantedBy(search) {
  const names = ["pipeline", "status", "since", "until", "after"];
  const wanted = Object.fromEntries(names.map((name) => [name, search.get(name) ?? ""]));
  const status = STATUSES.find((each) => each.toLowerCase() === wanted.status.toLowerCase());
  return { ...wanted, status: status ?? wanted.status };
}

function filter(label, input, wanted) {
  input.id = `filter-${input.name}`;
  input.value = wanted[input.name];
  return h("div.field", {}, h("label", { for: input.id }, label), input);
}

function choice(name, options) {
  const option = (each) => h("option", { value: each }, each || "All");
  return h("select", { name }, [...new Set(["", ...options])].map(option));
}

function row(run) {
  const counted = run.ended || Object.keys(run.item_counts).length > 0;
  const rows = (unit, number, style = "") => h(`td.number${style}`, { "data-unit": unit },
    counted ? count(number) : "…");
  return h("tr", {},
    h("td", {}, runAnchor(run.id),
      !run.id.startsWith(run.pipeline) && h("small.whose", {}, run.pipeline),
      run.error && h("small.cause", {}, run.error.split("\n")[0]),
      run.repaired_by && h("small", {},
        `${run.status}, then repaired by `, h("a", { href: runLink(run.repaired_by) }, "a rerun"), ".")),
    h("td", {}, badge(outcomeOf(run))),
    h("td", {}, run.trigger),
    h("td", {}, dateTime(run.started)),
    h("td.number", {}, duration(run.took)),
    rows("read", run.rows_read),
    rows("written", run.rows_written),
    rows("rejected", run.rows_rejected, run.rows_rejected ? ".bad" : ".muted"));
}
