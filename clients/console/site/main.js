// The frame around the pages, and which page an address shows.
import { MAIN, currentAddress, currentRef, pageHref } from "./address.js";
import { ApiError, call, hasToken, keepToken, session } from "./api.js";
import { fill, h } from "./dom.js";
import { dotted } from "./format.js";
import { jobsPage } from "./jobs.js";
import { problem } from "./parts.js";
import { REF_TABS, refsPage } from "./refs.js";
import { signInPage } from "./signin.js";
import { streamsPage } from "./streams.js";
import { RefSwitch } from "./switch.js";
import { TABS, tablePage, viewPage } from "./table.js";
import { Tree } from "./tree.js";
import { welcomePage } from "./welcome.js";

const THEME = "frazil-theme";
const REFRESH_MS = 15_000;
const PAGES = new Map([
  ["start", "Get started"],
  ["refs", "Branches"],
  ["jobs", "Jobs"],
  ["streams", "Streams"],
]);

let stay = new AbortController(); // Ends with a sign-in or a sign-out.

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

/** @typedef {{page: string, title: string, name?: TableName, contents: Child}} Shown */

/**
 * @param {string} asked
 * @param {Visit} visit
 * @returns {Shown}
 */
function route(asked, visit) {
  const name = { namespace: visit.query.getAll("in"), name: visit.query.get("name") ?? "" };
  if (name.name && (asked === "view" || TABS.has(asked))) {
    const contents = asked === "view" ? viewPage(name, visit) : tablePage(name, asked, visit);
    return { page: asked, title: dotted(name), name, contents };
  }
  const page = REF_TABS.has(asked) ? "refs" : PAGES.has(asked) ? asked : "start";
  const contents =
    page === "refs"
      ? refsPage(asked, visit)
      : page === "jobs"
        ? jobsPage(visit)
        : page === "streams"
          ? streamsPage(visit)
          : welcomePage(visit);
  return { page, title: PAGES.get(page) ?? "", contents };
}

/**
 * @param {unknown} error Why the refs could not be listed, if so.
 * @returns {Shown}
 */
function missingRef(error) {
  const back = h("a", { href: pageHref("refs", {}, MAIN) }, "Show the branches and tags");
  const reason = problem(error ?? `There is no branch or tag “${currentRef()}”.`);
  return { page: "", title: "Not found", contents: [reason, h("p", {}, back)] };
}

/**
 * @param {Caller} caller
 * @param {AbortSignal} signal
 */
function showFrame(caller, signal) {
  const tree = new Tree();
  const main = h("main", { tabindex: -1 });
  const refs = new RefSwitch();
  const brand = h(
    "a",
    { class: "brand" },
    h("img", { src: "console/icon.svg", alt: "" }),
    "frazil",
  );
  const links = new Map([...PAGES].map(([page, title]) => [page, h("a", {}, title)]));
  fill(
    document.body,
    h("button", { class: "skip", onclick: () => main.focus() }, "Skip to the page"),
    h(
      "aside",
      {},
      brand,
      refs.element,
      h("nav", { class: "pages", "aria-label": "Pages" }, [...links.values()]),
      tree.element,
      h("footer", {}, account(caller), themeButton()),
    ),
    main,
  );

  let leaving = new AbortController();
  async function showPage() {
    leaving.abort();
    leaving = new AbortController();
    const left = AbortSignal.any([signal, leaving.signal]);
    // Only a listed name goes into a request, where "." would mean main.
    const error = refs.current ? null : await refs.load().catch((error) => error);
    if (left.aborted) return;
    const [ref, { page: asked, query }] = [refs.current, currentAddress()];
    const { page, title, name, contents } = ref
      ? route(asked, { caller, ref, query, signal: left })
      : missingRef(error);
    const hadFocus = main.contains(document.activeElement);
    document.title = [title, ref?.name !== MAIN && ref?.name, "frazil"].filter(Boolean).join(" · ");
    brand.href = pageHref("");
    for (const [key, link] of links)
      [link.href, link.ariaCurrent] = [pageHref(key), key === page ? "page" : null];
    refs.draw();
    tree.turnTo(ref?.name);
    tree.mark(name ?? null);
    fill(main, contents);
    if (hadFocus && !main.contains(document.activeElement)) main.focus();
  }
  // The page says so if the server is out of reach.
  const refresh = () => Promise.allSettled([refs.load(), tree.load()]);
  /** @param {KeyboardEvent} event */
  function findOnSlash(event) {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    tree.search.focus();
    tree.search.select();
  }
  addEventListener("hashchange", showPage, { signal });
  addEventListener("keydown", findOnSlash, { signal });
  addEventListener("focus", refresh, { signal });
  const timer = setInterval(() => document.hidden || refresh(), REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  showPage();
  if (refs.current) refs.load().catch(() => {});
}

/** @param {string} reason */
function signOut(reason) {
  stay.abort();
  keepToken(null);
  document.title = "Sign in · frazil";
  fill(document.body, signInPage(reason, enter));
  document.querySelector("input")?.focus();
}

async function enter() {
  stay.abort();
  stay = new AbortController();
  const { signal } = stay;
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
