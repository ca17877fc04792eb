// Some of a table's rows, and the row with a key.
import { hrefOf } from "./address.js";
import { callForLines } from "./api.js";
import { fill, h } from "./dom.js";
import { counted, spelled } from "./format.js";
import { card, grid, later, nothing } from "./parts.js";
import { keyOf, typeName } from "./schema.js";

const SAMPLE_ROWS = 50;
const CELL_LENGTH_MAX = 2000;

/** @typedef {Record<string, unknown>} Row */

/** @param {unknown} value */
function cell(value) {
  if (value === null || value === undefined) return h("i", { class: "faint" }, "null");
  const whole = typeof value === "string" ? value : spelled(value);
  const text = whole.length > CELL_LENGTH_MAX ? `${whole.slice(0, CELL_LENGTH_MAX)}…` : whole;
  return h("bdi", { class: "value", title: text }, text);
}

/**
 * @param {string} label
 * @param {Schema} schema
 * @param {Row[]} rows
 */
function rowGrid(label, schema, rows) {
  /** @type {Column<Row>[]} */
  const columns = schema.fields.map(({ name, type }) => ({
    title: [h("bdi", { class: "name" }, name), h("small", {}, typeName(type))],
    cell: (row) => cell(Object.hasOwn(row, name) ? row[name] : null),
    kind: /^(int|long|float|double|decimal)/.test(typeName(type)) ? "number" : undefined,
  }));
  return grid(label, columns, rows);
}

/**
 * @param {OpenTable} table
 * @param {Schema} schema
 * @param {URLSearchParams} view
 */
function lookupCard({ path, signal }, schema, view) {
  const parts = keyOf(schema).map((field) => ({
    field,
    input: h("input", {
      placeholder: typeName(field.type),
      autocomplete: "off",
      spellcheck: "false",
    }),
  }));
  const answer = h("div", { "aria-live": "polite" });
  async function lookUp() {
    const key = Object.create(null);
    for (const { field, input } of parts) {
      const inner = field.path
        .slice(0, -1)
        .reduce((at, name) => (at[name] ??= Object.create(null)), key);
      inner[field.name] = input.value;
    }
    const headers = { "Content-Type": "application/x-ndjson" };
    const [row] = await callForLines(`${path}/lookup?${view}`, {
      method: "POST",
      headers,
      body: JSON.stringify(key),
      signal,
    });
    return row ? rowGrid("Found", schema, [row]) : nothing("No row has that key.");
  }
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    fill(answer, later(signal, lookUp));
  }
  const labels = parts.map(({ field, input }) =>
    h("label", {}, h("bdi", {}, field.path.join(".")), input),
  );
  const form = h(
    "form",
    { class: "lookup", onsubmit },
    labels,
    h("button", { class: "primary" }, "Look up"),
  );
  return parts.length > 0 && card("Find a row by its key", null, form, answer);
}

/** @param {OpenTable} table */
export function rowsTab(table) {
  const { name, path, metadata, query, signal } = table;
  const id = query.get("snapshot");
  const view = new URLSearchParams(id ? { "snapshot-id": id } : {});
  const snapshot = metadata.snapshots?.find((one) => String(one["snapshot-id"]) === id);
  const schema =
    metadata.schemas.find((one) => one["schema-id"] === snapshot?.["schema-id"]) ?? table.schema;
  async function sample() {
    const rows = await callForLines(`${path}/rows?limit=${SAMPLE_ROWS}&${view}`, { signal });
    const aside =
      rows.length < SAMPLE_ROWS ? counted(rows.length, "row") : `the first ${SAMPLE_ROWS}`;
    return card(
      "Rows",
      aside,
      rows.length ? rowGrid("Rows", schema, rows) : nothing("The table has no rows."),
    );
  }
  return [
    id &&
      h(
        "p",
        { class: "note" },
        "As of snapshot ",
        h("code", {}, id),
        ". ",
        h("a", { href: hrefOf(name, "rows") }, "Show the current rows"),
      ),
    lookupCard(table, schema, view),
    later(signal, sample),
  ];
}
