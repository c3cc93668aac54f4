// A pipeline's recent runs as bars: the rows that each wrote, and how long it took.

import { h } from "./dom.js";
import { count, duration, dateTime, secondsBetween } from "./format.js";
import { notice, outcomeOf, runLink } from "./parts.js";

const COMPARED_WITH = { least: 3, most: 10 };
const A_DROP = 0.4;

/** `runs` are newest first. */
export function trend(runs) {
  const bars = withDrops(runs.filter((run) => run.ended).toReversed());
  if (!bars.length) return h("p.card.empty", {}, "No run has ended yet.");
  const last = bars.at(-1);
  const whole = bars.filter(isWhole);
  return h("div", {},
    last.drop && notice([
      h("a", { href: runLink(last.id) }, "The last run"),
      ` wrote ${count(last.rows, "row")}, ${percent(last.drop)} fewer than the usual ${count(last.usual)}.`,
    ], "Interrupted"),
    h("div.card.padded.trend", {},
      plot("Rows written", bars, whole, "rows", count),
      plot("Duration", bars, whole, "seconds", duration),
      h("p.span.muted", {},
        h("span", {}, dateTime(bars[0].started)), bars.length > 1 && h("span", {}, dateTime(last.started)))));
}

/** A rerun writes only what was left, so it says nothing of what is usual. */
function isWhole(run) {
  return run.status === "Succeeded" && !run.rerun_of;
}

function withDrops(runs) {
  return runs.map((run, at) => {
    const earlier = runs.slice(0, at).filter(isWhole).slice(-COMPARED_WITH.most);
    const usual = median(earlier.map((each) => each.rows_written));
    const fall = 1 - run.rows_written / usual;
    const isDrop = isWhole(run) && earlier.length >= COMPARED_WITH.least && fall >= A_DROP;
    const seconds = secondsBetween(run.started, run.ended);
    return { ...run, rows: run.rows_written, seconds, usual, drop: isDrop && fall };
  });
}

function median(values) {
  const [sorted, middle] = [values.toSorted((a, b) => a - b), (values.length - 1) / 2];
  return values.length ? (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2 : undefined;
}

function percent(share) {
  return `${Math.floor(share * 100 + 1e-9)}%`;
}

function plot(title, bars, whole, measure, format) {
  const most = Math.max(...bars.map((each) => each[measure]));
  const usual = median(whole.map((each) => each[measure]));
  const share = (value) => value / (most || 1);
  return h(`figure.${measure}`, {},
    h("figcaption", {}, h("strong", {}, title),
      h("span.muted", {}, usual !== undefined && `median ${format(usual)} · `, `highest ${format(most)}`)),
    h("div.bars", {},
      usual > 0 && h("hr", { "--share": share(usual) }),
      bars.map((run) => bar(run, share(run[measure]), measure === "rows" && share(run.usual)))));
}

/** `usual` is how high a drop's outline reaches. The bars of one plot are enough for the keyboard. */
function bar(run, share, usual) {
  const drop = usual !== false && run.drop;
  const title = [
    outcomeOf(run), dateTime(run.started), count(run.rows, "row"), duration(run.seconds),
    run.rerun_of && "a rerun", run.drop && `${percent(run.drop)} fewer rows than usual`,
  ].filter(Boolean).join(", ");
  return h(`a.${outcomeOf(run)}${drop ? ".drop" : ""}`, {
    href: runLink(run.id), title, tabindex: usual === false && -1, "--share": share, "--usual": drop && usual,
  }, drop && h("span", {}, h("b", {}, "▼"), percent(drop)));
}
