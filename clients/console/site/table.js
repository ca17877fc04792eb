// The pages of a table and of a view.
import { call, entryPath } from "./api.js";
import { fill, h } from "./dom.js";
import { overviewTab } from "./overview.js";
import { badge, hrefOf, later, snippet } from "./parts.js";
import { rowsTab } from "./rows.js";
import { arrangementOf, columnsCard, keyOf, schemaTab } from "./schema.js";
import { snapshotsTab } from "./snapshots.js";
import { timelineTab } from "./timeline.js";

/** @type {Map<string, {title: string, show: (table: OpenTable) => Child}>} */
export const TABS = new Map([
  ["overview", { title: "Overview", show: overviewTab }],
  ["schema", { title: "Schema", show: schemaTab }],
  ["rows", { title: "Rows", show: rowsTab }],
  ["snapshots", { title: "Snapshots", show: snapshotsTab }],
  ["timeline", { title: "Timeline", show: timelineTab }],
]);

/**
 * @param {TableName} name
 * @param {Child} badges
 */
function title({ namespace, name }, badges) {
  const levels = namespace.map((level) => h("span", { class: "level" }, h("bdi", {}, level), "."));
  return h("header", { class: "heading titled" }, h("h1", {}, levels, h("bdi", {}, name)), badges);
}

/** @param {OpenTable} table */
function traits(table) {
  const key = keyOf(table.schema).map(({ path }) => path.join("."));
  const { partitionedBy } = arrangementOf(table);
  return [
    key.length > 0 && badge(`key: ${key.join(", ")}`, "accent"),
    partitionedBy.length > 0 && badge(`by ${partitionedBy.join(", ")}`, "plain"),
    badge(`format ${table.metadata["format-version"]}`, "plain"),
  ];
}

/**
 * @param {Schema[]} schemas
 * @param {number | undefined} id
 */
function schemaWith(schemas, id) {
  return schemas.find((schema) => schema["schema-id"] === id) ?? schemas[0];
}

/**
 * @param {TableName} name
 * @param {string} tab
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export function tablePage(name, tab, query, signal) {
  const badges = h("div", { class: "traits" });
  const links = [...TABS].map(([key, { title }]) =>
    h(
      "a",
      { href: hrefOf(name, key), "data-key": key, "aria-current": key === tab && "page" },
      title,
    ),
  );
  async function open() {
    const snapshots = tab === "snapshots" || query.has("snapshot") ? "all" : "refs";
    /** @type {{metadata: Metadata}} */
    const { metadata } = await call(`${entryPath(name)}?snapshots=${snapshots}`, { signal });
    const schema = schemaWith(metadata.schemas, metadata["current-schema-id"]);
    const table = { name, path: `frazil/${entryPath(name)}`, metadata, schema, query, signal };
    fill(badges, traits(table));
    return TABS.get(tab)?.show(table);
  }
  return [
    title(name, badges),
    h("nav", { class: "tabs", "aria-label": "Table" }, links),
    later(signal, open),
  ];
}

/**
 * @param {TableName} name
 * @param {AbortSignal} signal
 */
export function viewPage(name, signal) {
  async function open() {
    /** @type {{metadata: ViewMetadata}} */
    const { metadata } = await call(entryPath(name, "views"), { signal });
    const version = metadata.versions.find(
      (one) => one["version-id"] === metadata["current-version-id"],
    );
    return [
      version?.representations.map(({ dialect, sql }) => snippet(`SQL for ${dialect}`, sql)),
      columnsCard(schemaWith(metadata.schemas, version?.["schema-id"])),
    ];
  }
  return [title(name, badge("view", "plain")), later(signal, open)];
}
