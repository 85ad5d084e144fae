// Talking to the server.
import { identity, keepKey, randomHex } from "./identity.js";
import { state, update } from "./store.js";

const { root, api_prefix } = window.gradio_config;
const API = `${root}/cdad-api`;
const AWAY = {
  down: "The server did not answer. Check that it is running and that you are online, and try again.",
  "signed-out": "You have been signed out. Sign in, and try again.",
};

export class Failure extends Error {
  /** @param {Omit<Schema["Refused"], "kind"> & { kind?: Schema["Refused"]["kind"] | "away", waysIn?: WaysIn }} reply */
  constructor({ error, kind, field, part, id, paths, waysIn }) {
    super(error);
    this.kind = kind;
    this.field = field;
    this.part = part;
    this.id = id;
    this.paths = paths;
    this.waysIn = waysIn;
  }
}

/** @param {unknown} error */
export const asFailure = (error) =>
  error instanceof Failure ? error : new Failure({ error: error instanceof Error ? error.message : `${error}` });

/** @param {string} address @param {BodyInit} body */
const post = (address, body, headers = {}) =>
  fetch(address, { method: "POST", headers: { ...identity(), ...headers }, body }).catch(() => null);

/** @param {Response | null} response */
async function unanswered(response) {
  const connection = response?.status === 401 ? "signed-out" : "down";
  update({ connection });
  return new Failure({ error: AWAY[connection], kind: "away", waysIn: await response?.json().catch(() => {}) });
}

/** @param {Response | null} response */
async function answerIn(response) {
  const reply = response?.status === 401 ? undefined : await response?.json().catch(() => undefined);
  if (reply === undefined || !(response?.ok || typeof reply?.error === "string")) throw await unanswered(response);
  if (state.connection !== "up") update({ connection: "up" });
  if (!response?.ok) throw new Failure(reply);
  return reply;
}

/** @type {<Name extends Call>(name: Name, ...args: [Sent<Name>] extends [never] ? [] : [Arguments<Name>]) => Promise<Reply<Name>>} */
export const call = (name, ...[args]) =>
  post(`${API}/${name}`, JSON.stringify(args ?? {}), { "Content-Type": "application/json" }).then(answerIn);

/** @param {string} secret The owner's token, or the password. */
export const signIn = (secret) => post(`${API}/sign-in`, secret).then(answerIn).then(keepKey);

/** @param {Blob} blob @returns {Promise<string>} Its path on the server. */
export async function sendBlob(blob) {
  const form = new FormData();
  // Gradio files uploads by content and name; a random name keeps two visitors' copies apart.
  form.append("files", blob, `${randomHex()}.part`);
  const response = await post(`${root}${api_prefix}/upload`, form);
  if (response?.ok) return (await response.json())[0];
  if (response?.status === 401) throw await unanswered(response);
  if (response?.status === 413)
    throw new Error("The server, or a proxy before it, takes nothing so large. Add less at a time.");
  if (response)
    throw new Error(
      `The server could not store the upload (${response.status}). Check its disk, and add the images again.`,
    );
  throw new Error("The upload broke off. Check the connection and that the files are still there, and add them again.");
}

/** @param {string} format @param {Omit<Arguments<"download">, "run" | "format">} [how] @returns {Promise<string[]>} What there is to say about it. */
export async function download(format, how) {
  const asked = { run: state.place.run, format, ...how };
  let { path, notes } = await call("download", asked);
  while (!path) ({ path, notes } = await call("download", asked)); // A model takes several calls.
  const parts = path.split(/[\\/]/).slice(-3);
  const href = `${API}/download/${parts.map(encodeURIComponent).join("/")}`;
  Object.assign(document.createElement("a"), { href, download: parts.at(-1) }).click();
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
    const src = new URL("../plotly.js", import.meta.url);
    document.head.append(
      Object.assign(document.createElement("script"), { src, onerror, onload: () => resolve(window.Plotly) }),
    );
  });
  return plotly;
}
