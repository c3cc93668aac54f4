// Numbers and times as people read them. Times are in the app's TIME_ZONE, as its schedules are.

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const relativeTime = new Intl.RelativeTimeFormat("en", { style: "short" });
let timeZone;

export function useTimeZone(name) {
  timeZone = name;
}

export function count(number, noun) {
  const digits = number.toLocaleString("en");
  return noun ? `${digits} ${noun}${number === 1 ? "" : "s"}` : digits;
}

export function dateTime(iso, timeStyle = "short") {
  return new Date(iso).toLocaleString("en-GB", { timeZone, dateStyle: "medium", timeStyle });
}

export function relative(iso) {
  const seconds = (Date.parse(iso) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, each]) => Math.abs(seconds) >= each) ?? [];
  if (unit) return relativeTime.format(Math.round(seconds / size), unit);
  return seconds > 0 ? "within a minute" : "just now";
}

/** From `start` to `end`, or to now if it hasn't ended. */
export function secondsBetween(start, end) {
  return Math.max(0, ((end ? Date.parse(end) : Date.now()) - Date.parse(start)) / 1000);
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** JSON with spaces to wrap at. If it holds objects or lists, each gets a line. */
export function json(value) {
  const line = (each) => JSON.stringify(each, null, 1).replace(/\n */g, " ");
  const isNested = (each) => each && typeof each === "object";
  if (!isNested(value) || !Object.values(value).some(isNested)) return line(value);
  const lines = Array.isArray(value)
    ? value.map(line)
    : Object.entries(value).map(([name, each]) => `${line(name)}: ${line(each)}`);
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  return `${open}\n  ${lines.join(",\n  ")}\n${close}`;
}
