// The shape that a table is in, and the services that keep it so.
import { call } from "./api.js";
import { h } from "./dom.js";
import { count, counted, outcome, percent, size, when } from "./format.js";
import { action, card, grid, jobState, live, nothing, problem } from "./parts.js";

const PARTITIONS_SHOWN = 8;
const BUSY_PAUSE_MS = 500;
const IDLE_PAUSE_MS = 5000;

// What to ask before a service runs that cannot be undone.
const WARNINGS = new Map([
  ["clean", "Expire old snapshots, and delete the files whose grace period has passed?"],
  ["orphans", "Queue for deletion the old files that no snapshot names?"],
  ["retention", "Remove the rows that are older than this table keeps?"],
]);

/**
 * @param {string} label
 * @param {string} figure
 * @param {string} detail
 */
function tile(label, figure, detail) {
  return h(
    "div",
    { class: "tile", role: "group", "aria-label": label },
    h("span", {}, label),
    h("strong", {}, figure),
    h("small", {}, detail),
  );
}

/** @param {TableStatus} status */
function tiles(status) {
  const { rows, records, index } = status;
  const deleted =
    rows === undefined || records === undefined ? "–" : percent(records ? 1 - rows / records : 0);
  return h(
    "div",
    { class: "tiles" },
    tile("Rows", count(rows), size(status.bytes)),
    tile("Data files", count(status["data-files"]), counted(status["delete-files"], "delete file")),
    tile("Deleted share", deleted, `of ${counted(records, "stored row")}`),
    index
      ? tile(
          "Index backlog",
          counted(index["unindexed-files"], "file"),
          `${counted(index.keys, "key")} in ${size(index.bytes)}`,
        )
      : tile("Index backlog", "–", "no index"),
    tile("Snapshots", count(status.snapshots), `${count(status["archived-snapshots"])} archived`),
  );
}

/**
 * @param {string} kind
 * @param {number} share From 0 to 1.
 * @param {Child} [label]
 */
function bar(kind, share, label) {
  const element = h("div", { class: kind }, label);
  element.style.setProperty("--share", String(share));
  return element;
}

/** @param {Layout} layout */
function histogram({ "file-sizes": groups }) {
  const most = Math.max(...groups.map((group) => group["data-files"]));
  if (!most) return card("File sizes", null, nothing("No data files yet."));
  const items = groups.map(({ "up-to-bytes": bound, "data-files": files, bytes }) => {
    const range = bound ? size(bound) : "more";
    const label = `${bound ? `Up to ${range}` : "Larger"}: ${counted(files, "file")}, ${size(bytes)}`;
    return h(
      "li",
      { title: label, "aria-label": label },
      bar("pillar", files / most, files > 0 && h("b", {}, count(files))),
      h("small", {}, range),
    );
  });
  return card("File sizes", "data files, up to each size", h("ol", { class: "histogram" }, items));
}

/** @param {Layout} layout */
function partitions({ partitions, "partition-count": total }) {
  /** @type {Column<Layout["partitions"][0]>[]} */
  const columns = [
    {
      title: "Partition",
      cell: ({ partition }) =>
        h(
          "bdi",
          {},
          Object.entries(partition)
            .map(([name, value]) => `${name}=${value}`)
            .join(" / ") || "the whole table",
        ),
    },
    { title: "Share", cell: ({ bytes }) => bar("beam", bytes / partitions[0].bytes), kind: "wide" },
    { title: "Files", cell: (row) => count(row["data-files"]), kind: "number" },
    { title: "Size", cell: ({ bytes }) => size(bytes), kind: "number" },
  ];
  const aside = total > partitions.length ? `the largest of ${count(total)}` : count(total);
  return card(
    "Partitions",
    aside,
    total ? grid("Partitions", columns, partitions) : nothing("No data files yet."),
  );
}

/**
 * @param {OpenTable} table
 * @param {TableStatus} status
 * @param {HTMLElement} notice
 * @param {() => void} refresh
 */
function services({ path, ref }, status, notice, refresh) {
  /** @param {string} name */
  async function run(name) {
    const warning = WARNINGS.get(name);
    if (warning && !confirm(warning)) return;
    await call(`${path}/services/${encodeURIComponent(name)}`, { method: "POST" });
    refresh();
  }
  /** @param {Standing} standing */
  function lastRun({ "current-job": current, "last-job": last }) {
    if (current) return jobState(current);
    return last
      ? h("span", { class: "beside", title: outcome(last) }, jobState(last), when(last["ended-ms"]))
      : h("span", { class: "faint" }, "never");
  }
  /** @param {Standing} standing */
  function reason({
    reason,
    "next-run-ms": next = 0,
    "last-job": last,
    "skipped-files": skipped = [],
  }) {
    const faults = [last?.error, ...skipped.map(({ file, reason }) => `${file}: ${reason}`)];
    const ahead = next > Date.now() + 60_000 && [", ", when(next)];
    return [reason, ahead, faults.map((fault) => fault && h("div", { class: "fault" }, fault))];
  }
  /** @type {Column<[string, Standing]>[]} */
  const columns = [
    { title: "Service", cell: ([name]) => h("b", {}, name) },
    { title: "Standing", cell: ([, standing]) => reason(standing), kind: "wide" },
    { title: "Last run", cell: ([, standing]) => lastRun(standing) },
  ];
  if (ref.type !== "tag")
    columns.push({
      title: "Action",
      cell: ([name]) => action("Run", name, notice, () => run(name)),
      kind: "tight",
    });
  return card("Services", null, notice, grid("Services", columns, Object.entries(status.services)));
}

/** @param {OpenTable} table */
export function overviewTab(table) {
  const { path, signal } = table;
  const notice = h("div");
  async function load() {
    /** @type {TableStatus} */
    const status = await call(`${path}/status`, { signal });
    /** @type {Layout | null} */
    const layout = status.error
      ? null
      : await call(`${path}/layout?limit=${PARTITIONS_SHOWN}`, { signal });
    return { status, layout };
  }
  return live(
    signal,
    load,
    ({ status, layout }, refresh) => [
      status.error && problem(status.error),
      status["deletion-held"] &&
        problem("Nothing is deleted until “frazil doctor” has passed this table."),
      tiles(status),
      layout && h("div", { class: "columns" }, histogram(layout), partitions(layout)),
      services(table, status, notice, refresh),
    ],
    ({ status }) =>
      Object.values(status.services).some((one) => one["current-job"])
        ? BUSY_PAUSE_MS
        : IDLE_PAUSE_MS,
  );
}
