// Calls the public HTTP API, at addresses relative to the page so that a proxy may add a prefix.
import { MAIN, currentRef } from "./address.js";

export const REFS = "frazil/v1/refs";
const TOKEN = "frazil-token";
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const LONG_MARK = `long-${Math.random()}:`;

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} code The HTTP status, or 0 when there was no answer.
   */
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

export const serverUrl = new URL(".", location.href).href.replace(/\/$/, "");

/** Sends "signed-out" when the server does not know the caller. */
export const session = new EventTarget();

/** @param {string | null} token It lasts as long as the browser's tab. */
export function keepToken(token) {
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/**
 * As JSON.parse, but with a bigint for each integer that a double would round.
 * @param {string} text
 */
function parse(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d{16,}$/.test(token) ? `"${LONG_MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(LONG_MARK)
      ? BigInt(value.slice(LONG_MARK.length))
      : value,
  );
}

/** @param {Response} reply */
async function refusal(reply) {
  const body = await reply.json().catch(() => ({}));
  const message = body?.error_description ?? body?.error?.message;
  return new ApiError(message ?? `${serverUrl} answers ${reply.status}.`, reply.status);
}

/**
 * @param {string} path With no leading slash.
 * @param {RequestInit} options
 */
async function send(path, options) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = new Headers(options.headers);
  if (token) headers.set("Authorization", `Bearer ${token}`);
  try {
    const reply = await fetch(path, { ...options, headers, cache: "no-store" });
    if (!reply.ok) throw await refusal(reply);
    return await reply.text();
  } catch (error) {
    if (error instanceof TypeError)
      throw new ApiError(`Cannot reach ${serverUrl}. Check that frazil is running.`, 0);
    if (error instanceof ApiError && error.code === 401 && !path.endsWith("/tokens"))
      session.dispatchEvent(new Event("signed-out"));
    throw error;
  }
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function call(path, options = {}) {
  const text = await send(path, options);
  return text ? parse(text) : null;
}

/**
 * For a reply in NDJSON.
 * @param {string} path
 * @param {RequestInit} options
 */
export async function callForLines(path, options) {
  return (await send(path, options)).split("\n").filter(Boolean).map(parse);
}

/**
 * Each call of the result gives a listing's next items, and whether more follow.
 * @param {string} path
 * @param {string} key
 * @param {AbortSignal} signal
 * @returns {() => Promise<[any[], boolean]>}
 */
export function pagesOf(path, key, signal) {
  let pageToken = "";
  return async () => {
    const page = await call(`${path}?${new URLSearchParams({ pageToken })}`, { signal });
    pageToken = page["next-page-token"];
    return [page[key], Boolean(pageToken)];
  };
}

/**
 * @param {AbortSignal} [signal]
 * @returns {Promise<Ref[]>}
 */
export async function listRefs(signal) {
  return (await call(REFS, { signal })).refs;
}

/** The start of a path on a catalog ref. */
export function refRoot(ref = currentRef()) {
  return ref === MAIN ? "v1" : `v1/${encodeURIComponent(ref)}`;
}

/**
 * @param {TableName} name
 * @param {string} [kind]
 */
export function entryPath({ namespace, name }, kind = "tables") {
  const levels = encodeURIComponent(namespace.join("\x1f"));
  return `${refRoot()}/namespaces/${levels}/${kind}/${encodeURIComponent(name)}`;
}
