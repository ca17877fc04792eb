// What the pages are made of.
import { hrefOf } from "./address.js";
import { ApiError } from "./api.js";
import { append, fill, h } from "./dom.js";
import { dotted } from "./format.js";

const COPIED_MS = 1500;

/**
 * @param {TableName} name
 * @param {string} [ref]
 */
export function tableLink(name, ref) {
  const href = hrefOf(name, "overview", {}, ref);
  return h("a", { href, "data-key": href }, h("bdi", {}, dotted(name)));
}

/**
 * @param {string} label
 * @param {Map<string, {title: string}>} all
 * @param {string} current
 * @param {(key: string) => string} addressOf
 */
export function tabs(label, all, current, addressOf) {
  const links = [...all].map(([key, { title }]) =>
    h(
      "a",
      { href: addressOf(key), "data-key": key, "aria-current": key === current && "page" },
      title,
    ),
  );
  return h("nav", { class: "tabs", "aria-label": label }, links);
}

/** @param {Ref[]} refs */
export function refOptions(refs) {
  return refs.map(({ name, type }) =>
    h("option", { value: name }, type === "tag" ? `${name} (tag)` : name),
  );
}

/** @param {unknown} error */
export function problem(error) {
  const message = error instanceof Error ? error.message : String(error);
  const advice =
    error instanceof ApiError && /^(Table|View) does not exist/.test(message)
      ? ". Search for it on the left, or run “frazil dropped list”."
      : "";
  return h("p", { class: "problem", role: "alert" }, message + advice);
}

/** @param {Child[]} children */
export function nothing(...children) {
  return h("p", { class: "nothing" }, children);
}

/**
 * A place that `make` fills once it has its data, or that then shows why not.
 * @param {AbortSignal} signal
 * @param {() => Promise<Child>} make
 */
export function later(signal, make) {
  const place = h("div", { class: "stack", "aria-busy": "true" });
  make()
    .catch((error) => signal.aborted || problem(error))
    .then((child) => {
      place.removeAttribute("aria-busy");
      if (child !== true) fill(place, child);
    });
  return place;
}

/**
 * The same, again and again for as long as the page is in view.
 * @template Data
 * @param {AbortSignal} signal
 * @param {() => Promise<Data>} load
 * @param {(data: Data, refresh: () => void) => Child} show
 * @param {(data: Data) => number} pauseMs
 */
export function live(signal, load, show, pauseMs) {
  const place = h("div", { class: "stack", "aria-busy": "true" });
  const notice = h("div", { hidden: true });
  let [timer, turn, shown] = [0, 0, ""];
  async function refresh() {
    clearTimeout(timer);
    const mine = ++turn;
    const began = performance.now();
    let pause = 3000;
    try {
      const data = await load();
      if (mine !== turn) return;
      const minute = Math.floor(Date.now() / 60_000); // Times are shown relative to now.
      const text = JSON.stringify([data, minute], (_, v) => (typeof v === "bigint" ? `${v}` : v));
      if (text !== shown) fill(place, show(data, refresh));
      [shown, pause, notice.hidden] = [text, pauseMs(data), true];
    } catch (error) {
      if (signal.aborted || mine !== turn) return;
      if (notice.hidden) fill(notice, problem(error));
      notice.hidden = false;
    }
    place.removeAttribute("aria-busy");
    // However costly the answer, an open console takes a small share of the server's time.
    pause = Math.max(pause, 4 * (performance.now() - began));
    timer = setTimeout(() => document.hidden || refresh(), pause);
  }
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  refresh();
  return h("div", { class: "stack" }, notice, place);
}

/**
 * A button that shows in `notice` why its action failed.
 * @param {string} label
 * @param {string} subject What it acts on, for those who cannot see the row.
 * @param {HTMLElement} notice
 * @param {() => Promise<void>} act
 */
export function action(label, subject, notice, act) {
  async function onclick() {
    fill(notice);
    await act().catch((error) => fill(notice, problem(error)));
  }
  return h("button", { onclick, "aria-label": `${label} ${subject}`, "data-key": subject }, label);
}

/**
 * @param {Child} title
 * @param {Child} aside
 * @param {Child[]} children
 */
export function card(title, aside, ...children) {
  const header = h("header", {}, h("h2", {}, title), aside && h("div", { class: "aside" }, aside));
  return h("section", { class: "card" }, header, children);
}

/**
 * @param {Child} title
 * @param {Child} [lead]
 */
export function heading(title, lead) {
  return h("header", { class: "heading" }, h("h1", {}, title), lead && h("p", {}, lead));
}

/**
 * @param {string} text
 * @param {string} [tone] By default the text, as for a state.
 */
export function badge(text, tone = text) {
  return h("span", { class: "badge", "data-tone": tone }, h("bdi", {}, text));
}

/** @param {Job} job */
export function jobState({ state, progress }) {
  if (state !== "running" || !progress?.total) return badge(state);
  const bar = h("progress", {
    value: progress.done,
    max: progress.total,
    "aria-label": "Progress",
  });
  const share = Math.floor((100 * progress.done) / progress.total);
  return h("span", { class: "progress" }, bar, `${share}%`);
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row} row
 */
function line(columns, row) {
  return h(
    "tr",
    {},
    columns.map(({ cell, kind }) => h("td", { class: kind }, cell(row))),
  );
}

/**
 * @template Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 */
export function grid(label, columns, rows) {
  const titles = columns.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title));
  const body = h(
    "tbody",
    {},
    rows.map((row) => line(columns, row)),
  );
  const table = h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, titles)), body);
  return h("div", { class: "grid" }, table);
}

/**
 * A grid with a button that adds the next rows. `next` gives them, and whether more follow.
 * @template Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {() => Promise<[Row[], boolean]>} next
 */
export async function pagedGrid(label, columns, next, button = "Show older") {
  const [rows, hasMore] = await next();
  const shown = grid(label, columns, rows);
  const notice = h("div");
  const more = action(button, label, notice, async () => {
    if (more.ariaBusy) return;
    more.ariaBusy = "true";
    const [rows, hasMore] = await next().finally(() => (more.ariaBusy = null));
    append(
      shown.getElementsByTagName("tbody")[0],
      rows.map((row) => line(columns, row)),
    );
    footer.hidden = !hasMore;
  });
  const footer = h("footer", { hidden: !hasMore }, more, notice);
  return [shown, footer];
}

/**
 * Text to paste elsewhere.
 * @param {string} title
 * @param {string} text
 */
export function snippet(title, text) {
  const code = h("code", {}, text);
  async function onclick() {
    // Only a secure page may use the clipboard.
    const copied = await navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    if (!copied) return getSelection()?.selectAllChildren(code);
    copy.textContent = "Copied";
    setTimeout(() => (copy.textContent = "Copy"), COPIED_MS);
  }
  const copy = h("button", { onclick, "aria-label": `Copy: ${title}` }, "Copy");
  return card(title, copy, h("pre", {}, code));
}
