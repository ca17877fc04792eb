// Commits and service runs, newest first.
import { pagesOf } from "./api.js";
import { h } from "./dom.js";
import { outcome, summarized, when } from "./format.js";
import { badge, card, later, pagedGrid } from "./parts.js";

/** @param {TimelineEvent} event */
function detail(event) {
  if (event.action === "commit") return summarized(event.summary);
  if (event.action === "merge") return `from ${event.from}`;
  return event.savepoint ?? event.updates?.join(", ") ?? (event.reason && outcome(event));
}

/** @type {Column<TimelineEvent>[]} */
const COLUMNS = [
  {
    title: "Action",
    cell: ({ action, operation }) => h("span", { class: "beside" }, h("b", {}, action), operation),
  },
  { title: "State", cell: ({ state }) => badge(state) },
  { title: "By", cell: ({ origin }) => origin },
  { title: "Detail", cell: detail, kind: "wide" },
  { title: "Snapshot", cell: (event) => h("code", {}, event["snapshot-id"]) },
  { title: "When", cell: (event) => when(event["created-ms"]), kind: "number" },
];

/** @param {OpenTable} table */
export function timelineTab({ path, signal }) {
  const next = pagesOf(`${path}/timeline`, "events", signal);
  return later(signal, async () =>
    card("Timeline", null, await pagedGrid("Timeline", COLUMNS, next)),
  );
}
