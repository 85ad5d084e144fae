// Talking to the server.
import { h } from "./dom.js";

const { root, api_prefix } = window.gradio_config;
let server;
export const connect = (functions) => (server = functions);
export const randomHex = () =>
  [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

const unsaved = new Map();
/** Reads a value, or writes one. A framed page may be refused storage, and then forgets on reload. */
export function remembered(key, value) {
  if (value !== undefined) unsaved.set(key, value);
  try {
    if (value !== undefined) localStorage.setItem(key, value);
    return localStorage.getItem(key);
  } catch {
    return unsaved.get(key) ?? null;
  }
}
const visitor = remembered("cdad-visitor") ?? remembered("cdad-visitor", randomHex());

export async function call(name, args = {}) {
  const reply = await server.call({ visitor, name, arguments: args }).catch(() => null);
  if (reply && "value" in reply) return reply.value;
  const error = new Error(reply?.error ?? "The server is not answering. Your runs and corrections are saved.");
  throw Object.assign(error, { offline: !reply?.error });
}

export async function sendBlob(blob) {
  const form = new FormData();
  // Gradio files uploads by content and name; a random name keeps two visitors' copies apart.
  form.append("files", blob, `${randomHex()}.part`);
  const response = await fetch(`${root}${api_prefix}/upload`, { method: "POST", body: form });
  if (!response.ok) throw new Error(`The server refused the upload (${response.status}). Its disk may be full.`);
  return (await response.json())[0];
}

export async function download(run, format) {
  const path = await call("download", { run, format });
  h("a", { href: `${root}${api_prefix}/file=${encodeURIComponent(path)}`, download: path.split(/[\\/]/).pop() }).click();
}

let plotly;
export const loadPlotly = () =>
  (plotly ??= new Promise((resolve, reject) => {
    const onerror = () => ((plotly = null), reject(new Error("The map could not be loaded.")));
    document.head.append(h("script", { src: `${root}/cdad/plotly.js`, onload: () => resolve(window.Plotly), onerror }));
  }));
