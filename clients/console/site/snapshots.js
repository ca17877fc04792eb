// A table's snapshots as a graph, newest first, with a lane for each line of history.
import { hrefOf } from "./address.js";
import { h, svg } from "./dom.js";
import { counted, summarized, when } from "./format.js";
import { badge, card, later, nothing, pagedGrid } from "./parts.js";

const PAGE_SIZE = 100;
const LANE_WIDTH = 18;
const LANE_COLORS = 5;
const MIDDLE = 50; // Of a row's height, in percent.

/**
 * `above` and `below` say which snapshot each lane leads to, on either side of the row.
 * @typedef {{snapshot: Snapshot, id: string, lane: number, above: (string | null)[], below: (string | null)[]}} Station
 */

/**
 * Children come before their parents, whatever the writers' clocks said.
 * @param {Snapshot[]} snapshots In the order of their commits.
 * @param {string} head Of `main`, which keeps the first lane.
 * @returns {Station[]}
 */
function layOut(snapshots, head) {
  const known = new Set(snapshots.map((snapshot) => String(snapshot["snapshot-id"])));
  /** @type {(string | null)[]} */
  let lanes = [];
  let isHeadAhead = known.has(head);
  const newestFirst = snapshots
    .toSorted((a, b) => (a["sequence-number"] ?? 0) - (b["sequence-number"] ?? 0))
    .reverse();
  return newestFirst.map((snapshot) => {
    const id = String(snapshot["snapshot-id"]);
    const parent = String(snapshot["parent-snapshot-id"]);
    const above = lanes;
    let lane = id === head ? 0 : above.indexOf(id);
    if (lane < 0) for (lane = isHeadAhead ? 1 : 0; above[lane];) lane++;
    isHeadAhead &&= id !== head;
    lanes = Array.from({ length: Math.max(above.length, lane + 1) }, (_, at) =>
      above[at] === id ? null : (above[at] ?? null),
    );
    lanes[lane] = known.has(parent) ? parent : null;
    return { snapshot, id, lane, above, below: lanes };
  });
}

/**
 * @param {Station} station
 * @param {number} laneCount
 */
function track({ id, lane, above, below }, laneCount) {
  /** @param {number} at */
  const x = (at) => LANE_WIDTH * (at + 0.5);
  /** @type {(at: number, from: number, to: number, toLane?: number) => SVGElement} */
  const line = (at, from, to, toLane = at) =>
    svg("line", {
      class: `lane-${at % LANE_COLORS}`,
      x1: x(at),
      y1: `${from}%`,
      x2: x(toLane),
      y2: `${to}%`,
    });
  const width = LANE_WIDTH * laneCount;
  const drawing = svg(
    "svg",
    { width, "aria-hidden": "true" },
    above.map((target, at) => target !== null && line(at, 0, MIDDLE, target === id ? lane : at)),
    below.map((target, at) => target !== null && line(at, MIDDLE, 100)),
    svg("circle", { class: `lane-${lane % LANE_COLORS}`, cx: x(lane), cy: `${MIDDLE}%`, r: 4.5 }),
  );
  const room = h("div", { class: "track" }, drawing);
  room.style.width = `${width}px`;
  return room;
}

/** @param {OpenTable} table */
export function snapshotsTab({ name, metadata, signal }) {
  const { snapshots = [], refs = {} } = metadata;
  if (!snapshots.length) return card("Snapshots", null, nothing("Nothing has been written yet."));
  const stations = layOut(snapshots, String(refs.main?.["snapshot-id"]));
  const laneCount = stations.reduce((most, { below }) => Math.max(most, below.length), 0);
  const refsAt = Map.groupBy(Object.entries(refs), ([, ref]) => String(ref["snapshot-id"]));
  /** @param {Station} station */
  function operation({ snapshot, id }) {
    const labels = refsAt.get(id)?.map(([name, { type }]) => badge(`${type} ${name}`, type));
    return h("span", { class: "beside" }, h("b", {}, snapshot.summary?.operation), labels);
  }
  /** @type {Column<Station>[]} */
  const columns = [
    { title: "Graph", cell: (station) => track(station, laneCount), kind: "tight" },
    { title: "Operation", cell: operation },
    { title: "Change", cell: ({ snapshot }) => summarized(snapshot.summary), kind: "wide" },
    {
      title: "Snapshot",
      cell: ({ id }) => h("a", { href: hrefOf(name, "rows", { snapshot: id }) }, h("code", {}, id)),
    },
    { title: "When", cell: ({ snapshot }) => when(snapshot["timestamp-ms"]), kind: "number" },
  ];
  let shown = 0;
  /** @returns {Promise<[Station[], boolean]>} */
  const next = async () => [stations.slice(shown, (shown += PAGE_SIZE)), shown < stations.length];
  return later(signal, async () =>
    card(
      "Snapshots",
      counted(snapshots.length, "snapshot"),
      await pagedGrid("Snapshots", columns, next),
    ),
  );
}
