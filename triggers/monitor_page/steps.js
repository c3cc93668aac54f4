// A run's steps, level within level, as shared/monitor/levels.py gives them.
//
// The address says what is open, so that a link leads to the same step and the same page of items.

import { h, show, showAll } from "./dom.js";
import { count, duration, secondsBetween } from "./format.js";
import { definition, graph, NARROW } from "./graph.js";
import { itemList, stateOf } from "./items.js";
import { stepDetails } from "./step.js";

const NOTHING = "-";

export function stepsSection(refresh) {
  const [path, search] = location.hash.split("?");
  const address = new URLSearchParams(search);
  let levels, chosen;
  const views = h("div", {});
  const outermost = level(0, choose);
  const element = h("section", { hidden: "" },
    h("div.heading", {}, h("h2", {}, "Steps"), views), h("div.card", {}, outermost.element));

  function remember(name, value) {
    address.set(name, value);
    history.replaceState(null, "", `${path}?${decodeURIComponent(address)}`);
  }

  /** The levels around it stay as they are shown, and those within it are left to the server. */
  function choose(depth, change) {
    const now = (at) => chosen[at] ?? levels[at]; // A second click may come before the response.
    chosen = [...Array(depth).keys()].map(now).concat({ ...now(depth), ...change });
    remember("open", chosen.map(({ open, status = "", offset = 0 }) =>
      (open ?? NOTHING) + (status || offset ? `~${status}~${offset}` : "")).join());
    refresh();
  }

  function draw(newLevels) {
    levels = chosen = newLevels;
    const view = address.get("view") ?? (NARROW.matches ? "timeline" : "graph");
    const chip = (name, label) => h("button.chip", {
      "aria-pressed": String(name === view),
      onclick() {
        remember("view", name);
        draw(levels);
      },
    }, label);
    show(views, view, () => h("div.chips", { role: "group", "aria-label": "Show the steps as" },
      chip("graph", "Graph"), chip("timeline", "List and timeline")));
    views.hidden = !levels[0].boxes;
    element.hidden = false;
    outermost.draw(levels, view);
  }

  return { element, draw, query: () => ({ open: address.get("open") }) };
}

function level(depth, choose) {
  let shown, panel;
  const toggle = ({ id }) => choose(depth, { open: id === shown.open ? null : id });
  const drawing = graph(toggle);
  const list = itemList(toggle, (page) => choose(depth, { ...page, open: null }));
  const below = h("div", {});

  return {
    element: h("div.level", {}, drawing.element, list.element, below),
    draw(levels, view) {
      shown = levels[depth];
      const entries = shown.boxes ?? shown.items;
      const open = entries.find((each) => each.id === shown.open);
      if (panel?.id !== open?.id) panel = open && openedStep(open.id, depth, choose);
      const form = isLone(levels, depth) ? "lone" : view === "graph" && shown.boxes?.length ? "graph" : "list";
      [drawing.element.hidden, list.element.hidden] = [form !== "graph", form !== "list"];
      if (form === "graph") drawing.draw(entries.map((box) => captioned(box, shown.run)), open?.name);
      if (form === "list") list.draw(shown, entries, panel);
      const under = panel && form !== "list" ? [panel.id] : [];
      showAll(below, under, (id) => `below ${id}`, () => panel.element);
      panel?.draw(levels, view, open, form !== "list");
    },
  };
}

/** A body of one step needs neither a graph nor a list. */
function isLone(levels, depth) {
  return depth > 0 && levels[depth]?.boxes?.length === 1 && Boolean(levels[depth].step);
}

function openedStep(id, depth, choose) {
  let inner;
  const [title, details, inside] = [1, 2, 3].map(() => h("div", {}));
  const element = h("div.opened", { role: "group" }, title, inside, details);
  return {
    id,
    element,
    draw(levels, view, entry, needsTitle) {
      const { run, step } = levels[depth];
      const holds = levels.length > depth + 1;
      element.ariaLabel = entry.name;
      title.hidden = !needsTitle;
      const error = step?.expression?.reason ?? entry.error;
      const remark = holds && entry.kind !== "step" ? null : error ?? entry.note;
      const state = stateOf(entry, run);
      show(title, [entry.name, state, remark], () => h("div.title", {},
        h("h3", {}, entry.name), h(`span.badge.${state.tone}`, {}, state.word),
        remark && h(entry.error ? "p.remark.bad" : "p.remark.muted", {}, remark)));
      const isBlamed = levels[depth + 1]?.step?.error || levels[depth + 1]?.counts?.Failed;
      const ownError = holds && !isBlamed && entry.kind !== "step" ? error : null;
      show(details, [step, ownError], () => h("div", {},
        ownError && h("p.remark.bad", {}, ownError),
        step && step.status !== "Skipped" ? stepDetails(run.id, step, entry) : definition(entry)));
      inside.hidden = !holds;
      inside.className = isLone(levels, depth + 1) ? "" : "card";
      details.hidden = isLone(levels, depth + 1) && entry.kind === "group" && !ownError && !step.expression;
      if (holds && !inner) inside.append((inner = level(depth + 1, choose)).element);
      if (holds) inner.draw(levels, view);
    },
  };
}

function captioned(box, run) {
  const { tone, word } = stateOf(box, run);
  return { ...box, status: tone, caption: [word, progressOf(box)].filter(Boolean).join(" · ") };
}

function progressOf({ tally, written, started, ended, reused }) {
  const total = Object.values(tally ?? {}).reduce((sum, each) => sum + each, 0);
  if (tally && total !== 1) {
    const done = (tally.Succeeded ?? 0) + (tally.Reused ?? 0);
    if (done === total) return count(total, "item");
    return `${count(done)} / ${count(total)} done`;
  }
  if (Number.isFinite(written)) return count(written, "row");
  return started && ended && !reused && duration(secondsBetween(started, ended));
}
