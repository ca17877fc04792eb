// A table's columns, key, partitioning, order and properties.
import { h } from "./dom.js";
import { counted } from "./format.js";
import { badge, card, grid, nothing } from "./parts.js";

/** @typedef {Field & {path: string[]}} Placed */

/**
 * @param {Type} type
 * @returns {Field[]}
 */
function fieldsOf(type) {
  if (typeof type === "string") return [];
  if (type.type === "struct") return type.fields;
  if (type.type === "list")
    return [
      {
        id: type["element-id"],
        name: "element",
        type: type.element,
        required: type["element-required"],
      },
    ];
  return [
    { id: type["key-id"], name: "key", type: type.key, required: true },
    { id: type["value-id"], name: "value", type: type.value, required: type["value-required"] },
  ];
}

/**
 * Each field, followed by those within it.
 * @param {Field[]} fields
 * @param {string[]} [above]
 * @returns {Placed[]}
 */
function flatten(fields, above = []) {
  return fields.flatMap((field) => {
    const path = [...above, field.name];
    return [{ ...field, path }, ...flatten(fieldsOf(field.type), path)];
  });
}

/** @param {Type} type */
export function typeName(type) {
  return typeof type === "string" ? type : type.type;
}

/** @param {Schema} schema */
export function keyOf(schema) {
  return flatten(schema.fields).filter(({ id }) => schema["identifier-field-ids"]?.includes(id));
}

/**
 * What the rows are partitioned and sorted by, as in `day(placed_at)`.
 * @param {OpenTable} table
 */
export function arrangementOf({ metadata, schema }) {
  const names = new Map(flatten(schema.fields).map(({ id, path }) => [id, path.join(".")]));
  /** @param {Transformed} field */
  function spell({ "source-id": id, transform, direction }) {
    const name = names.get(id) ?? `field ${id}`;
    return (
      (transform === "identity" ? name : `${transform}(${name})`) +
      (direction === "desc" ? " descending" : "")
    );
  }
  const spec = metadata["partition-specs"].find(
    (one) => one["spec-id"] === metadata["default-spec-id"],
  );
  const order = metadata["sort-orders"].find(
    (one) => one["order-id"] === metadata["default-sort-order-id"],
  );
  return {
    partitionedBy: spec?.fields.filter(({ transform }) => transform !== "void").map(spell) ?? [],
    sortedBy: order?.fields.map(spell) ?? [],
  };
}

/** @param {Schema} schema */
export function columnsCard(schema) {
  /** @param {Placed} field */
  function nameOf({ id, name, path }) {
    const label = h(
      "span",
      { class: "field" },
      h("bdi", {}, name),
      schema["identifier-field-ids"]?.includes(id) && badge("key", "accent"),
    );
    label.style.setProperty("--depth", String(path.length - 1));
    return label;
  }
  /** @type {Column<Placed>[]} */
  const columns = [
    { title: "Name", cell: nameOf },
    { title: "Type", cell: ({ type }) => h("code", {}, typeName(type)) },
    { title: "Nulls", cell: ({ required }) => (required ? "required" : "optional") },
    { title: "Comment", cell: ({ doc }) => doc, kind: "wide" },
    { title: "Id", cell: ({ id }) => String(id), kind: "number" },
  ];
  return card(
    "Columns",
    counted(schema.fields.length, "column"),
    grid("Columns", columns, flatten(schema.fields)),
  );
}

/**
 * @param {string} title
 * @param {[string, string][]} pairs
 */
function pairsCard(title, pairs) {
  const items = pairs.map(([name, value]) => [
    h("dt", {}, h("bdi", {}, name)),
    h("dd", {}, h("bdi", {}, value)),
  ]);
  return card(title, null, pairs.length ? h("dl", {}, items) : nothing("None is set."));
}

/** @param {OpenTable} table */
export function schemaTab(table) {
  const { metadata, schema } = table;
  const { partitionedBy, sortedBy } = arrangementOf(table);
  const key = keyOf(schema).map(({ path }) => path.join("."));
  return [
    columnsCard(schema),
    h(
      "div",
      { class: "columns" },
      pairsCard("Table", [
        ["Key", key.join(", ") || "none"],
        ["Partitioned by", partitionedBy.join(", ") || "nothing"],
        ["Sorted by", sortedBy.join(", ") || "nothing"],
        ["Location", metadata.location],
        ["UUID", metadata["table-uuid"]],
      ]),
      pairsCard("Properties", Object.entries(metadata.properties ?? {})),
    ),
  ];
}
