// The pipelines, by folder: how each one has been doing, and when it runs next.
//
// There may be hundreds, so runs are read only for the rows that are in view.

import { get, post, queryString } from "./api.js";
import { h, showAll } from "./dom.js";
import { openRunForm } from "./form.js";
import { count, dateTime, relative } from "./format.js";
import { badge, outcomeOf, pipelineLink, runLink } from "./parts.js";
import { nextRun } from "./triggers.js";

const MOST_ASKED = 100;
const NEAR = 400; // Pixels beyond the window's edge.
const folded = new Set();

/** `known` is the list as it was last read, which is shown at once. */
export function pipelinesView(search, known) {
  let pipelines = known;
  const [recent, folders] = [new Map(), new Map()];
  const list = h("div.folders", {});
  const total = h("span.muted", { role: "status" });
  const empty = h("p.card.empty", {}, "No pipelines match.");
  const input = h("input", {
    type: "search",
    "aria-label": "Search pipelines",
    placeholder: "Search by name, folder or description",
    value: search.get("q"),
    oninput() {
      history.replaceState(null, "", input.value ? `#/?${queryString({ q: input.value })}` : "#/");
      redraw();
    },
  });
  // The next refresh reports a failure.
  const arrivals = new IntersectionObserver(oneAtATime(async () => {
    const names = inView(list).filter((name) => !recent.has(name));
    if (names.length) await readRuns(names).then(redraw, () => {});
  }), { rootMargin: `${NEAR}px` });

  async function readRuns(names) {
    const found = await post("recent-runs", JSON.stringify({ pipelines: names }));
    for (const name of names) recent.set(name, found[name]);
  }

  function redraw() {
    const found = matching(pipelines, input.value);
    const groups = Map.groupBy(found, (each) => each.folder ?? "");
    const names = [...groups.keys()].sort((a, b) => a.localeCompare(b));
    const minute = Math.floor(Date.now() / 60000); // "3 min ago" ages.
    for (const name of names) {
      if (!folders.has(name)) folders.set(name, folder(name, arrivals));
      const rows = groups.get(name).map((each) => ({ ...each, runs: recent.get(each.name), minute }));
      folders.get(name).draw(rows, Boolean(input.value));
    }
    showAll(list, names, (name) => name, (name) => folders.get(name).element);
    empty.hidden = found.length > 0;
    total.textContent = input.value ? `${found.length} of ${pipelines.length}` : pipelines.length;
  }

  redraw();
  return {
    title: "Pipelines",
    element: h("div", {},
      h("div.heading.finder", {}, h("div", {}, h("h1", {}, "Pipelines"), total), input), list, empty),
    load: () => Promise.all([get("pipelines", { brief: true }), readRuns(inView(list))]),
    draw([app]) {
      pipelines = app.pipelines;
      redraw();
      const runs = inView(list).flatMap((name) => recent.get(name) ?? []);
      return runs.some((run) => run.status === "Running") ? "running" : "idle";
    },
  };
}

function oneAtATime(job) {
  let last = Promise.resolve();
  return () => (last = last.then(job));
}

function inView(list) {
  const isNear = ({ top, bottom }) => bottom > -NEAR && top < innerHeight + NEAR;
  return [...list.querySelectorAll("[open] li, .loose li")]
    .filter((each) => isNear(each.getBoundingClientRect()))
    .slice(0, MOST_ASKED)
    .map((each) => each.dataset.name);
}

function matching(pipelines, text) {
  const words = text.toLowerCase().split(/\s+/);
  return pipelines.filter(({ name, folder, description }) => {
    const about = [name, folder, description].join(" ").toLowerCase();
    return words.every((word) => about.includes(word));
  });
}

/** The pipelines that are in no folder have no heading. */
function folder(name, arrivals) {
  const [rows, size] = [h("ul.card.pipelines", {}), h("span.muted", {})];
  const onclick = () => (element.open ? folded.add(name) : folded.delete(name));
  const element = name
    ? h("details", {}, h("summary", { onclick }, h("strong", {}, name), " ", size), rows)
    : h("div.loose", {}, rows);
  return {
    element,
    draw(pipelines, isSearched) {
      const broken = pipelines.filter((each) => each.error).length;
      size.textContent = count(pipelines.length, "pipeline") + (broken ? `, ${broken} in error` : "");
      element.open = isSearched || !folded.has(name);
      showAll(rows, pipelines, (each) => each.name, (pipeline, before) => {
        const drawn = row(pipeline);
        if (before) arrivals.unobserve(before);
        if (!pipeline.runs) arrivals.observe(drawn);
        return drawn;
      });
    },
  };
}

function row(pipeline) {
  const { name, description, error, runs } = pipeline;
  return h("li", { "data-name": name },
    h("div.about", {},
      h("h2", {}, h("a", { href: pipelineLink(name) }, name)),
      error ? h("p.bad", { title: error }, error) : h("p.muted", {}, description),
      pipeline.passed_over && h("p", {}, pipeline.passed_over)),
    h("div.history", {}, lastResult(runs), strip(runs ?? [])),
    h("div.next", {}, nextRun(pipeline)),
    !error && h("button", {
      id: `run-${encodeURIComponent(name)}`,
      "aria-label": `Run now: ${name}`,
      onclick: () => openRunForm(name),
    }, "Run now"));
}

function lastResult(runs) {
  const run = runs?.[0];
  if (!run) return h("span.muted", {}, runs ? "No runs yet" : "…");
  return h("a.last", { href: runLink(run.id) },
    badge(run.status), h("span.muted", { title: dateTime(run.started) }, relative(run.started)));
}

/** Oldest on the left. The keyboard reaches the same runs through the pipeline's name. */
function strip(runs) {
  return h("div.strip", {}, runs.toReversed().map((run) => {
    const rows = run.ended ? `, ${count(run.rows_written, "row")}` : "";
    const title = `${outcomeOf(run)}, ${dateTime(run.started)}${rows}`;
    return h(`a.${outcomeOf(run)}`, { href: runLink(run.id), title, tabindex: -1 });
  }));
}
