// Commits and service runs, newest first.
import { call } from "./api.js";
import { h } from "./dom.js";
import { outcome, summarized, when } from "./format.js";
import { badge, card, later, pagedGrid } from "./parts.js";

/** @param {TimelineEvent} event */
function detail(event) {
  if (event.action === "commit") return summarized(event.summary);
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
  let pageToken = "";
  /** @returns {Promise<[TimelineEvent[], boolean]>} */
  async function next() {
    const page = await call(`${path}/timeline?${new URLSearchParams({ pageToken })}`, { signal });
    pageToken = page["next-page-token"];
    return [page.events, Boolean(pageToken)];
  }
  return later(signal, async () =>
    card("Timeline", null, await pagedGrid("Timeline", COLUMNS, next)),
  );
}
