// The frame around the pages, and which page an address shows.
import { ApiError, call, hasToken, keepToken, session } from "./api.js";
import { fill, h } from "./dom.js";
import { dotted } from "./format.js";
import { jobsPage } from "./jobs.js";
import { problem } from "./parts.js";
import { signInPage } from "./signin.js";
import { streamsPage } from "./streams.js";
import { TABS, tablePage, viewPage } from "./table.js";
import { Tree } from "./tree.js";
import { welcomePage } from "./welcome.js";

const THEME = "frazil-theme";
const TREE_REFRESH_MS = 15_000;
const PAGES = new Map([
  ["start", "Get started"],
  ["jobs", "Jobs"],
  ["streams", "Streams"],
]);

let visit = new AbortController(); // Ends with a sign-in or a sign-out.

function themeButton() {
  function onclick() {
    const root = document.documentElement;
    const isDark = root.dataset.theme
      ? root.dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.setItem(THEME, (root.dataset.theme = isDark ? "light" : "dark"));
  }
  return h(
    "button",
    { class: "theme", onclick, "aria-label": "Switch between light and dark" },
    "◐",
  );
}

/** @param {Caller} caller */
function account(caller) {
  if (!caller.authenticated) return h("span", {}, "Authentication is off");
  return [h("bdi", {}, caller.name), h("button", { onclick: () => signOut("") }, "Sign out")];
}

/**
 * @param {Caller} caller
 * @param {AbortSignal} signal
 * @returns {{page: string, title: string, name: TableName | null, contents: Child}}
 */
function route(caller, signal) {
  const [, asked = "", search = ""] = /^#\/(\w*)\??(.*)/s.exec(location.hash) ?? [];
  const query = new URLSearchParams(search);
  const name = { namespace: query.getAll("in"), name: query.get("name") ?? "" };
  if (name.name && (asked === "view" || TABS.has(asked))) {
    const contents =
      asked === "view" ? viewPage(name, signal) : tablePage(name, asked, query, signal);
    return { page: asked, title: dotted(name), name, contents };
  }
  const page = PAGES.has(asked) ? asked : "start";
  const contents =
    page === "jobs"
      ? jobsPage(signal)
      : page === "streams"
        ? streamsPage(signal)
        : welcomePage(caller);
  return { page, title: PAGES.get(page) ?? "", name: null, contents };
}

/**
 * @param {Caller} caller
 * @param {AbortSignal} signal
 */
function showFrame(caller, signal) {
  const tree = new Tree();
  const main = h("main", { tabindex: -1 });
  const links = [...PAGES].map(([page, title]) => h("a", { href: `#/${page}` }, title));
  fill(
    document.body,
    h("button", { class: "skip", onclick: () => main.focus() }, "Skip to the page"),
    h(
      "aside",
      {},
      h(
        "a",
        { class: "brand", href: "#/" },
        h("img", { src: "console/icon.svg", alt: "" }),
        "frazil",
      ),
      h("nav", { class: "pages", "aria-label": "Pages" }, links),
      tree.element,
      h("footer", {}, account(caller), themeButton()),
    ),
    main,
  );

  let leaving = new AbortController();
  function showPage() {
    leaving.abort();
    leaving = new AbortController();
    const { page, title, name, contents } = route(
      caller,
      AbortSignal.any([signal, leaving.signal]),
    );
    const hadFocus = main.contains(document.activeElement);
    document.title = `${title} · frazil`;
    for (const link of links) link.ariaCurrent = link.hash === `#/${page}` ? "page" : null;
    tree.mark(name);
    fill(main, contents);
    if (hadFocus && !main.contains(document.activeElement)) main.focus();
  }
  /** @param {KeyboardEvent} event */
  function findOnSlash(event) {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    tree.search.focus();
    tree.search.select();
  }
  addEventListener("hashchange", showPage, { signal });
  addEventListener("keydown", findOnSlash, { signal });
  addEventListener("focus", () => tree.load(), { signal });
  const timer = setInterval(() => document.hidden || tree.load(), TREE_REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  showPage();
  tree.load();
}

/** @param {string} reason */
function signOut(reason) {
  visit.abort();
  keepToken(null);
  document.title = "Sign in · frazil";
  fill(document.body, signInPage(reason, enter));
  document.querySelector("input")?.focus();
}

async function enter() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const refused = "The token is wrong or has expired. Sign in again.";
  session.addEventListener("signed-out", () => signOut(hasToken() ? refused : ""), { signal });
  try {
    showFrame(await call("frazil/v1/whoami"), signal);
  } catch (error) {
    if (!(error instanceof ApiError && error.code === 401))
      fill(document.body, h("main", { class: "alone" }, problem(error)));
  }
}

const theme = localStorage.getItem(THEME);
if (theme) document.documentElement.dataset.theme = theme;
enter();
