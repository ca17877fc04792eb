// The catalog's branches and tags, what led to one, and how it differs from another.
import { MAIN, hrefOf, pageHref } from "./address.js";
import { REFS, call, listRefs, pagesOf } from "./api.js";
import { h } from "./dom.js";
import { count, counted, dotted, spelled, when } from "./format.js";
import {
  badge,
  card,
  grid,
  heading,
  later,
  live,
  nothing,
  pagedGrid,
  refOptions,
  tabs,
} from "./parts.js";

const PAUSE_MS = 5000;
const CHANGES_AT_ONCE = 200; // As many as the server gives figures for.

/** @type {Map<string, {title: string, show: (visit: Visit) => Child}>} */
export const REF_TABS = new Map([
  ["refs", { title: "All", show: listTab }],
  ["log", { title: "Log", show: logTab }],
  ["diff", { title: "Diff", show: diffTab }],
]);

/**
 * @param {string} href
 * @param {string} text
 */
function link(href, text) {
  return h("a", { href, "data-key": href }, h("bdi", {}, text));
}

/** @param {Named} named */
function nameOf({ namespace, name }) {
  return name === undefined ? namespace.join(".") : dotted({ namespace, name });
}

/** @param {Visit} visit */
function listTab({ signal }) {
  /** @param {Ref[]} refs */
  function show(refs) {
    /** @param {Ref} ref */
    function diffLink({ name, from }) {
      const against = refs.find((ref) => ref.name === from)?.name ?? MAIN;
      return name !== MAIN && link(pageHref("diff", { against }, name), `against ${against}`);
    }
    /** @type {Column<Ref>[]} */
    const columns = [
      { title: "Name", cell: ({ name }) => h("b", {}, link(pageHref("log", {}, name), name)) },
      { title: "Type", cell: ({ type }) => badge(type) },
      { title: "From", cell: ({ from }) => from },
      { title: "Diff", cell: diffLink, kind: "wide" },
      { title: "By", cell: (ref) => h("bdi", {}, ref["created-by"]) },
      { title: "Head", cell: ({ head }) => h("code", {}, head), kind: "number" },
      { title: "Created", cell: (ref) => when(ref["created-ms"]), kind: "number" },
    ];
    const hint = refs.length === 1 && [h("code", {}, "frazil branch create NAME"), " makes one"];
    return card("Branches and tags", hint, grid("Branches and tags", columns, refs));
  }
  return live(
    signal,
    () => listRefs(signal),
    show,
    () => PAUSE_MS,
  );
}

/** @param {RefEvent} event */
function eventDetail({ from, source, "snapshot-id": id }) {
  const origin = source ? dotted(source) : from;
  return origin ? ["from ", h("bdi", {}, origin)] : id && ["snapshot ", h("code", {}, id)];
}

/** @param {Visit} visit */
function logTab({ ref, signal }) {
  /** @type {Column<RefEvent>[]} */
  const columns = [
    {
      title: "Action",
      cell: ({ action, kind }) => h("span", { class: "beside" }, h("b", {}, action), kind),
    },
    {
      title: "Name",
      cell: ({ namespace = [], name }) => h("bdi", {}, nameOf({ namespace, name })),
    },
    { title: "Detail", cell: eventDetail, kind: "wide" },
    { title: "Head", cell: ({ cursor }) => h("code", {}, cursor), kind: "number" },
    { title: "When", cell: (event) => when(event["time-ms"]), kind: "number" },
  ];
  const next = pagesOf(`${REFS}/${encodeURIComponent(ref.name)}/log`, "events", signal);
  return later(signal, async () =>
    card(`What led to ${ref.name}`, "in the last week", await pagedGrid("Log", columns, next)),
  );
}

/** @type {[string, (state: RefState) => string | null | undefined][]} */
const FACTS = [
  ["name", nameOf],
  ["schema", (state) => state["schema-id"]?.toString()],
  ["stored rows", ({ summary }) => summary?.["total-records"] && count(+summary["total-records"])],
  ["snapshot", (state) => state["snapshot-id"]],
  [
    "properties",
    ({ properties = {} }) => (Object.keys(properties).length ? spelled(properties) : null),
  ],
];

/** @param {RefChange} change */
function changeDetail({ before, after }) {
  return FACTS.map(([label, read]) => {
    const [old, now] = [before, after].map((state) => (state && read(state)) || "none");
    if (old === now || (!(before && after) && !["stored rows", "properties"].includes(label)))
      return null;
    const values = before && after ? [old, " → ", now] : [before ? old : now];
    return h(
      "div",
      {},
      `${label} `,
      h(
        "span",
        { class: "fact" },
        values.map((text) => h("bdi", {}, text)),
      ),
    );
  });
}

/** @param {Visit} visit */
function diffTab({ ref, query, signal }) {
  /**
   * @param {string} against
   * @returns {Column<RefChange>[]}
   */
  const columns = (against) => [
    { title: "Change", cell: ({ change }) => badge(change) },
    { title: "Kind", cell: ({ kind }) => kind },
    {
      title: "Name",
      cell({ kind, change, namespace, name = "" }) {
        const text = nameOf({ namespace, name: kind === "namespace" ? undefined : name });
        if (kind !== "table" && kind !== "view") return h("bdi", {}, text);
        const page = kind === "view" ? "view" : "overview";
        const where = change === "dropped" ? against : ref.name;
        return link(hrefOf({ namespace, name }, page, {}, where), text);
      },
    },
    { title: "Detail", cell: changeDetail, kind: "wide" },
  ];
  return later(signal, async () => {
    const others = (await listRefs(signal)).filter(({ name }) => name !== ref.name);
    const asked = query.get("against");
    const against = asked && asked !== ref.name ? asked : others[0]?.name;
    if (!against) return card("Diff", null, nothing("There is no other branch or tag."));
    const path = `${REFS}/${encodeURIComponent(ref.name)}/diff?${new URLSearchParams({ against })}`;
    /** @type {{changes: RefChange[]}} */
    const { changes } = await call(path, { signal });

    const choice = h("select", { "aria-label": "Compare with" }, refOptions(others));
    choice.value = against;
    choice.onchange = () => (location.hash = pageHref("diff", { against: choice.value }));
    const turned = link(pageHref("diff", { against: ref.name }, against), "Swap");
    const title = `${counted(changes.length, "change")} on ${ref.name}`;
    /** @returns {Promise<[RefChange[], boolean]>} */
    const next = async () => [changes.splice(0, CHANGES_AT_ONCE), changes.length > 0];
    return card(
      title,
      h("span", { class: "beside" }, "against", choice, turned),
      changes.length
        ? await pagedGrid("Changes", columns(against), next, "Show more")
        : nothing("It has changed nothing since the two parted, or were last merged."),
    );
  });
}

/**
 * @param {string} tab
 * @param {Visit} visit
 */
export function refsPage(tab, visit) {
  return [
    heading(
      "Branches",
      "Each is a version of the whole catalog. A tag is one that can only be read.",
    ),
    tabs("Branch", REF_TABS, tab, pageHref),
    REF_TABS.get(tab)?.show(visit),
  ];
}
