// The namespaces and what is in them, with search. Only what is unfolded is in the page.
import { hrefOf } from "./address.js";
import { call, refRoot } from "./api.js";
import { append, fill, h } from "./dom.js";
import { count, dotted } from "./format.js";
import { nothing, problem } from "./parts.js";

const SHOWN_AT_ONCE = 200;
const UNFOLDED_MAX = 40; // A catalog with no more entries starts unfolded.

/** @typedef {TableName & {kind: string, lower: string}} Leaf */
/** @typedef {{name: string, key: string, folders: Folder[], leaves: Leaf[], total: number}} Folder */

/** @param {string[]} namespace */
function keyOf(namespace) {
  return namespace.join("\x1f");
}

/** @param {Shelf[]} shelves Each comes before those within it. */
function arrange(shelves) {
  /** @type {Folder} */
  const top = { name: "", key: "", folders: [], leaves: [], total: 0 };
  const folders = new Map([["", top]]);
  for (const { namespace, tables, views } of shelves) {
    /** @type {(kind: string) => (name: string) => Leaf} */
    const leaf = (kind) => (name) => ({
      namespace,
      name,
      kind,
      lower: dotted({ namespace, name }).toLowerCase(),
    });
    const leaves = [...tables.map(leaf("table")), ...views.map(leaf("view"))];
    const folder = {
      name: namespace[namespace.length - 1],
      key: keyOf(namespace),
      folders: [],
      leaves,
      total: 0,
    };
    folders.get(keyOf(namespace.slice(0, -1)))?.folders.push(folder);
    folders.set(folder.key, folder);
    for (let depth = 0; depth <= namespace.length; depth++) {
      const outer = folders.get(keyOf(namespace.slice(0, depth)));
      if (outer) outer.total += leaves.length;
    }
  }
  return { top, leaves: [...folders.values()].flatMap((folder) => folder.leaves) };
}

/**
 * The first items, and a button that adds more.
 * @param {(() => HTMLElement)[]} makers
 */
function listOf(makers) {
  const list = h("ul");
  let shown = 0;
  function showMore() {
    const items = makers.slice(shown, (shown += SHOWN_AT_ONCE)).map((make) => h("li", {}, make()));
    more.remove();
    more.firstChild?.replaceChildren(`${count(makers.length - shown)} more…`);
    append(list, [items, shown < makers.length && more]);
    return items[0];
  }
  function onclick() {
    showMore()
      .querySelector(/** @type {"a"} */ ("a, summary"))
      ?.focus();
  }
  const more = /** @type {HTMLLIElement & {firstChild: HTMLElement}} */ (
    h("li", {}, h("button", { class: "more", onclick }))
  );
  showMore();
  return list;
}

export class Tree {
  search = h("input", {
    type: "search",
    placeholder: "Search tables",
    "aria-label": "Search tables",
    "aria-keyshortcuts": "/",
    autocomplete: "off",
    spellcheck: "false",
    oninput: () => this.#draw(),
  });
  #list = h("nav", { class: "tree", "aria-label": "Tables" });
  element = h(
    "div",
    { class: "finder", onkeydown: (event) => this.#steer(/** @type {KeyboardEvent} */ (event)) },
    h("div", { class: "search" }, this.search, h("kbd", { "aria-hidden": "true" }, "/")),
    this.#list,
  );
  #catalog = arrange([]);
  #loaded = "";
  #current = "";
  /** @type {string | undefined} */
  #ref;
  /** @type {Map<string, boolean>} */
  #unfolded = new Map();

  /** @param {string | undefined} ref Whose tables to show, if any. */
  turnTo(ref) {
    if (ref === this.#ref) return;
    [this.#ref, this.#catalog, this.#loaded] = [ref, arrange([]), ""];
    fill(this.#list);
    this.load();
  }

  async load() {
    const ref = this.#ref;
    if (!ref) return;
    try {
      const { namespaces } = await call(`frazil/${refRoot(ref)}/tree`);
      const text = JSON.stringify(namespaces);
      if (ref !== this.#ref || text === this.#loaded) return;
      [this.#catalog, this.#loaded] = [arrange(namespaces), text];
      this.#draw();
    } catch (error) {
      if (ref === this.#ref && !this.#loaded) fill(this.#list, problem(error));
    }
  }

  /** @param {TableName | null} name What the page shows. */
  mark(name) {
    this.#current = name ? keyOf([...name.namespace, name.name]) : "";
    const keys = name?.namespace.map((_, depth) => keyOf(name.namespace.slice(0, depth + 1))) ?? [];
    const isHidden = keys.some((key) => !this.#isUnfolded(key));
    for (const key of keys) this.#unfolded.set(key, true);
    if (isHidden && this.#loaded) this.#draw();
    for (const link of this.#list.querySelectorAll("a"))
      link.ariaCurrent = link.dataset.key === this.#current ? "page" : null;
  }

  /** @param {string} key */
  #isUnfolded(key) {
    return this.#unfolded.get(key) ?? this.#catalog.top.total <= UNFOLDED_MAX;
  }

  #draw() {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const { top, leaves } = this.#catalog;
    if (!words.length)
      return fill(this.#list, top.folders.length ? this.#contents(top) : nothing("No tables yet."));
    const found = leaves.filter(({ lower }) => words.every((word) => lower.includes(word)));
    const tally = h("p", { class: "tally", role: "status" }, `${count(found.length)} found`);
    fill(this.#list, tally, listOf(found.map((leaf) => () => this.#link(leaf, dotted(leaf)))));
  }

  /** @param {Folder} folder */
  #contents({ folders, leaves }) {
    return listOf([
      ...folders.map((folder) => () => this.#folder(folder)),
      ...leaves.map((leaf) => () => this.#link(leaf, leaf.name)),
    ]);
  }

  /** @param {Folder} folder */
  #folder(folder) {
    const label = [h("bdi", {}, folder.name), h("small", {}, count(folder.total))];
    const details = h(
      "details",
      { open: this.#isUnfolded(folder.key) },
      h("summary", { "data-key": `in ${folder.key}` }, label),
    );
    const unfold = () => {
      if (details.open && details.children.length === 1) details.append(this.#contents(folder));
    };
    details.addEventListener("toggle", () => {
      this.#unfolded.set(folder.key, details.open);
      unfold();
    });
    unfold();
    return details;
  }

  /**
   * @param {Leaf} leaf
   * @param {string} label
   */
  #link(leaf, label) {
    const key = keyOf([...leaf.namespace, leaf.name]);
    const href = hrefOf(leaf, leaf.kind === "view" ? "view" : "overview");
    return h(
      "a",
      {
        href,
        title: dotted(leaf),
        "data-key": key,
        "aria-current": key === this.#current && "page",
      },
      h("bdi", {}, label),
      leaf.kind === "view" && h("small", {}, "view"),
    );
  }

  /** @param {KeyboardEvent} event */
  #steer(event) {
    const stops = [
      this.search,
      ...this.#list.querySelectorAll(/** @type {"a"} */ ("a, summary, button")),
    ].filter((stop) => stop.checkVisibility());
    const at = stops.findIndex((stop) => stop === event.target);
    const folder = stops[at]?.parentElement;
    if (event.key === "ArrowDown" || event.key === "ArrowUp")
      stops[at + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
    else if (folder instanceof HTMLDetailsElement && /^Arrow/.test(event.key))
      folder.open = event.key === "ArrowRight";
    else if (event.key === "Enter" && at === 0 && this.search.value) stops[1]?.click();
    else return;
    event.preventDefault();
  }
}
