// Numbers, times and values as people read them.
import { h } from "./dom.js";

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const TIME_UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];
const counts = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const relative = new Intl.RelativeTimeFormat("en");

/** @param {number | null | undefined} number */
export function count(number) {
  return number === undefined || number === null ? "–" : counts.format(number);
}

/**
 * @param {number | undefined} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number | undefined} bytes */
export function size(bytes) {
  if (bytes === undefined) return "–";
  const unit = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_UNITS.length - 1);
  return `${rounded.format(bytes / 1024 ** unit)} ${SIZE_UNITS[unit]}`;
}

/** @param {number} share From 0 to 1. */
export function percent(share) {
  return share > 0 && share < 0.001 ? "< 0.1%" : `${Math.round(share * 1000) / 10}%`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  return ms < 120_000 ? `${rounded.format(ms / 1000)} s` : `${count(Math.round(ms / 60_000))} min`;
}

/** @param {number | undefined} ms Since 1970. */
export function when(ms) {
  const date = new Date(ms ?? NaN);
  if (Number.isNaN(date.getTime())) return "–";
  const ahead = date.getTime() - Date.now();
  const [unit, length] = TIME_UNITS.find(([, length]) => Math.abs(ahead) >= length) ?? [];
  const text = unit && length ? relative.format(Math.trunc(ahead / length), unit) : "just now";
  return h("time", { datetime: date.toISOString(), title: date.toISOString() }, text);
}

/**
 * As JSON, which cannot write a bigint.
 * @param {unknown} value
 * @returns {string}
 */
export function spelled(value) {
  if (typeof value === "bigint") return String(value);
  if (Array.isArray(value)) return `[${value.map(spelled).join(", ")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const members = Object.entries(value).map(([key, inner]) => `${key}: ${spelled(inner)}`);
  return `{${members.join(", ")}}`;
}

/** @param {TableName} name */
export function dotted({ namespace, name }) {
  return [...namespace, name].join(".");
}

/** @param {Texts} [summary] A snapshot's. */
export function summarized(summary = {}) {
  return [
    ["added-records", "+", "row"],
    ["deleted-records", "−", "row"],
    ["added-data-files", "+", "file"],
    ["deleted-data-files", "−", "file"],
    ["added-delete-files", "+", "delete file"],
  ]
    .filter(([key]) => Number(summary[key]) > 0)
    .map(([key, sign, noun]) => sign + counted(Number(summary[key]), noun))
    .join(", ");
}

/** @param {Partial<Job>} job Why it failed, what it did, or else why it runs. */
export function outcome(job) {
  const counts = Object.entries(job.result ?? {}).flatMap(([key, value]) => {
    if (typeof value !== "number" || !value) return [];
    return key.endsWith("-bytes")
      ? `${size(value)} ${key.slice(0, -"-bytes".length)}`
      : `${count(value)} ${(value === 1 ? key.replace(/s$/, "") : key).replaceAll("-", " ")}`;
  });
  return (
    job.error ?? (counts.join(", ") || (job.state === "completed" ? "nothing to do" : job.reason))
  );
}
