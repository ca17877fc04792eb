// The pages of a table and of a view.
import { MAIN, hrefOf } from "./address.js";
import { call, entryPath } from "./api.js";
import { fill, h } from "./dom.js";
import { overviewTab } from "./overview.js";
import { badge, later, snippet, tabs } from "./parts.js";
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

/** @param {Ref} ref */
function refBadge({ name, type }) {
  return name !== MAIN && badge(`on ${type} ${name}`, type === "tag" ? type : "violet");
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
 * @param {Visit} visit
 */
export function tablePage(name, tab, visit) {
  const { ref, query, signal } = visit;
  const badges = h("div", { class: "traits" });
  async function open() {
    const snapshots = tab === "snapshots" || query.has("snapshot") ? "all" : "refs";
    /** @type {{metadata: Metadata}} */
    const { metadata } = await call(`${entryPath(name)}?snapshots=${snapshots}`, { signal });
    const schema = schemaWith(metadata.schemas, metadata["current-schema-id"]);
    const table = { ...visit, name, path: `frazil/${entryPath(name)}`, metadata, schema };
    fill(badges, refBadge(ref), traits(table));
    return TABS.get(tab)?.show(table);
  }
  return [
    title(name, badges),
    tabs("Table", TABS, tab, (key) => hrefOf(name, key)),
    later(signal, open),
  ];
}

/**
 * @param {TableName} name
 * @param {Visit} visit
 */
export function viewPage(name, { ref, signal }) {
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
  return [title(name, [refBadge(ref), badge("view", "plain")]), later(signal, open)];
}
