// The runs API. In Azure it wants a key, which travels only in a header.

const KEY = "lakefeed-key";
export const UNREACHABLE = "The server can't be reached. Is it running?";
let asking = null;

export function get(path, query = {}) {
  const search = queryString(query);
  return send("GET", search ? `${path}?${search}` : path);
}

/** `body` is JSON text. */
export function post(path, body = "{}") {
  return send("POST", path, body);
}

export function runPath(id) {
  return `runs/${encodeURIComponent(id)}`;
}

/** A slash is encoded twice, as a server decodes the address before it looks for the route. */
export function pipelinePath(name) {
  return `pipelines/${encodeURIComponent(name.replace(/[%/]/g, encodeURIComponent))}`;
}

export function queryString(query) {
  return String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
}

async function send(method, path, body) {
  const key = sessionStorage.getItem(KEY);
  const headers = { "Content-Type": "application/json", ...(key && { "x-functions-key": key }) };
  const response = await fetch(`/api/${path}`, { method, headers, body }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.status === 401) {
    await (asking ??= askForKey(Boolean(key)));
    return send(method, path, body);
  }
  const text = await response.text();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const value = isJson ? JSON.parse(text, keepLongNumbers) : {};
  if (response.ok) return value;
  const error = new Error(value.error ?? `The server responded with ${response.status}.`);
  throw Object.assign(error, { fields: value.fields });
}

function keepLongNumbers(name, value, context) {
  const rounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return rounded && context ? JSON.rawJSON(context.source) : value;
}

function askForKey(refused) {
  const dialog = document.getElementById("key-dialog");
  const input = document.getElementById("key");
  document.getElementById("key-refused").hidden = !refused;
  dialog.querySelector("form").onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem(KEY, input.value.trim());
    dialog.close();
  };
  input.value = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      asking = null;
      resolve();
    };
  });
}
