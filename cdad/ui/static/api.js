// Talking to the server.
import { recall, remember } from "./storage.js";
import { state, update } from "./store.js";

const { root, api_prefix } = window.gradio_config;
const API = `${root}${api_prefix}`;
const AWAY = {
  down: "The server did not answer. Check that it is running and that you are online, and try again.",
  "signed-out": "You have been signed out. Sign in, and try again.",
};

export class Failure extends Error {
  /** @param {{ error: string, kind?: string, field?: string, part?: number, id?: number, paths?: string[] }} reply */
  constructor({ error, kind, field, part, id, paths }) {
    super(error);
    this.kind = kind;
    this.field = field;
    this.part = part;
    this.id = id;
    this.paths = paths;
  }
}

/** @param {unknown} error */
export const asFailure = (error) =>
  error instanceof Failure ? error : new Failure({ error: error instanceof Error ? error.message : `${error}` });

const randomHex = () =>
  [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const visitor = recall("cdad-visitor") ?? remember("cdad-visitor", randomHex());

/** @type {ServerFunctions} */
let functions;

/** @param {ServerFunctions} given */
export function connect(given) {
  functions = given;
}

/** Gradio's client hides the status of a failed call, so the server is asked what is wrong. */
async function unanswered() {
  const check = await fetch(`${API}/login_check`, { cache: "no-store" }).catch(() => null);
  const connection = check?.status === 401 ? "signed-out" : "down";
  update({ connection });
  return new Failure({ error: AWAY[connection], kind: "away" });
}

/** @param {string} name @param {object} [args] @returns {Promise<any>} */
export async function call(name, args = {}) {
  const reply = await functions.call({ visitor, name, arguments: args }).catch(() => null);
  if (!(reply instanceof Object && ("value" in reply || "error" in reply))) throw await unanswered();
  if (state.connection !== "up") update({ connection: "up" });
  if ("error" in reply) throw new Failure(reply);
  return reply.value;
}

/** @param {Blob} blob @returns {Promise<string>} Its path on the server. */
export async function sendBlob(blob) {
  const form = new FormData();
  // Gradio files uploads by content and name; a random name keeps two visitors' copies apart.
  form.append("files", blob, `${randomHex()}.part`);
  const response = await fetch(`${API}/upload`, { method: "POST", body: form }).catch(() => null);
  if (response?.ok) return (await response.json())[0];
  if (response?.status === 401) throw await unanswered();
  if (response?.status === 413)
    throw new Error("The server, or a proxy before it, takes nothing so large. Add less at a time.");
  if (response)
    throw new Error(
      `The server could not store the upload (${response.status}). Check its disk, and add the images again.`,
    );
  throw new Error("The upload broke off. Check the connection and that the files are still there, and add them again.");
}

/** @param {string} format @param {object} [how] @returns {Promise<string[]>} What there is to say about it. */
export async function download(format, how, name = "download") {
  const { path, notes } = await call(name, { run: state.place.run, format, ...how });
  const href = `${API}/file=${encodeURIComponent(path)}`;
  Object.assign(document.createElement("a"), { href, download: path.split(/[\\/]/).pop() }).click();
  return notes;
}

/** @type {Promise<any> | null} */
let plotly = null;

export function loadPlotly() {
  plotly ??= new Promise((resolve, reject) => {
    const onerror = () => {
      plotly = null;
      reject(new Error("The map could not be loaded."));
    };
    const src = new URL("plotly.js", import.meta.url);
    document.head.append(
      Object.assign(document.createElement("script"), { src, onerror, onload: () => resolve(window.Plotly) }),
    );
  });
  return plotly;
}
