// Shows the view that the address names, and keeps it fresh.
//
// A view is `{title, element, load(), draw(data)}`. `draw` returns how lively the data is.

import { get, UNREACHABLE } from "./api.js";
import { useTimeZone } from "./format.js";
import { pipelineView } from "./pipeline.js";
import { pipelinesView } from "./pipelines.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";

const PAUSES = { running: 1000, idle: 4000, ended: 30000 };
const main = document.querySelector("main");
const trouble = document.getElementById("trouble");
let pipelines, view, timer;
let latest = 0;

function openView() {
  const [path, search] = location.hash.slice(2).split("?");
  const [section, id] = path.split("/");
  const query = new URLSearchParams(search);
  if (section === "runs" && id) view = runView(decodeURIComponent(id), pipelines, refresh);
  else if (section === "runs") view = runsView(query, pipelines, refresh);
  else if (section === "pipelines" && id) view = pipelineView(decodeURIComponent(id), refresh);
  else view = pipelinesView(query, pipelines);
  document.getElementById("to-runs").ariaCurrent = section === "runs" ? "page" : null;
  document.getElementById("to-pipelines").ariaCurrent = section === "runs" ? null : "page";
  document.title = `${view.title} · Lakefeed`;
  main.replaceChildren(view.element);
}

async function start() {
  const app = await get("pipelines", { brief: true });
  useTimeZone(app.time_zone);
  document.getElementById("zone").textContent = `Times in ${app.time_zone}`;
  pipelines = app.pipelines;
}

async function refresh() {
  clearTimeout(timer);
  const [turn, began] = [++latest, performance.now()];
  let pause = PAUSES.idle;
  try {
    if (!pipelines) await start();
    if (!view) openView();
    const data = await view.load();
    if (turn !== latest) return;
    pause = PAUSES[view.draw(data)];
    trouble.hidden = true;
    noteRecovery();
  } catch (error) {
    if (turn !== latest) return;
    trouble.textContent = error.message;
    trouble.hidden = false;
  }
  // A slow server is polled less often, and a hidden tab asks for nothing.
  const backOff = Math.min(3 * (performance.now() - began), PAUSES.ended);
  if (!document.hidden) timer = setTimeout(refresh, Math.max(pause, backOff));
}

/** What failed while the server was away has still failed, but its notice is no longer true. */
function noteRecovery() {
  for (const each of document.querySelectorAll(".notice:not([hidden])")) {
    if (each.textContent !== UNREACHABLE) continue;
    each.textContent = "The server was away, and is back. Try again.";
    each.classList.replace("Failed", "Pending");
  }
}

addEventListener("hashchange", () => {
  for (const dialog of document.querySelectorAll("dialog:not(#key-dialog)")) dialog.close();
  trouble.hidden = true;
  view = null;
  refresh();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
