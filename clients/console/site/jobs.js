// The services' jobs, over all tables.
import { MAIN } from "./address.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { dotted, duration, outcome, when } from "./format.js";
import { action, card, grid, heading, jobState, live, nothing, tableLink } from "./parts.js";

const OPEN_STATES = ["running", "waiting", "queued"];
const PAUSE_MS = 1000;

/** @param {Job} job */
function table({ namespace, table: name, ref = MAIN }) {
  return ref ? tableLink({ namespace, name }, ref) : h("bdi", {}, dotted({ namespace, name }));
}

/**
 * Main's page has the jobs of all refs, since they share the workers.
 * @param {Visit} visit
 */
export function jobsPage({ ref, signal }) {
  const only = ref.name === MAIN ? "" : `ref=${encodeURIComponent(ref.name)}&`;
  const notice = h("div");
  /** @type {(query: string) => Promise<Job[]>} */
  const list = async (query) => (await call(`frazil/v1/jobs?${only}${query}`, { signal })).jobs;
  async function load() {
    // A long job may be older than a whole page of short ones.
    const open = await Promise.all(OPEN_STATES.map((state) => list(`state=${state}`)));
    const ended = (await list("")).filter(({ state }) => !OPEN_STATES.includes(state));
    return { open: open.flat(), ended };
  }

  /** @type {Column<Job>[]} */
  const common = [
    {
      title: "Job",
      cell: ({ id, service }) =>
        h("span", { class: "beside" }, h("b", {}, service), h("span", { class: "faint" }, id)),
    },
    { title: "Table", cell: table },
    { title: "On", cell: ({ ref = MAIN }) => ref ?? h("span", { class: "faint" }, "deleted") },
    { title: "State", cell: jobState },
    { title: "Detail", cell: outcome, kind: "wide" },
  ];
  /** @type {(jobs: Job[], refresh: () => void) => Child} */
  function openGrid(jobs, refresh) {
    /** @param {Job} job */
    const cancel = ({ id }) =>
      action("Cancel", `job ${id}`, notice, () =>
        call(`frazil/v1/jobs/${id}`, { method: "DELETE" }).then(refresh),
      );
    return grid(
      "Under way",
      [
        ...common,
        { title: "Created", cell: (job) => when(job["created-ms"]), kind: "number" },
        { title: "Action", cell: cancel, kind: "tight" },
      ],
      jobs,
    );
  }
  /** @param {Job[]} jobs */
  function endedGrid(jobs) {
    /** @param {Job} job */
    const took = ({ "started-ms": start, "ended-ms": end }) =>
      start && end ? duration(end - start) : "–";
    return grid(
      "Ended",
      [
        ...common,
        { title: "Took", cell: took, kind: "number" },
        { title: "Ended", cell: (job) => when(job["ended-ms"]), kind: "number" },
      ],
      jobs,
    );
  }
  return [
    heading("Jobs", "Services start them when a table needs it, or when someone asks."),
    live(
      signal,
      load,
      ({ open, ended }, refresh) => [
        card(
          "Under way",
          null,
          notice,
          open.length ? openGrid(open, refresh) : nothing("No job is under way."),
        ),
        card(
          "Ended",
          "the newest",
          ended.length
            ? endedGrid(ended)
            : nothing(
                ref.name === MAIN ? "No job has run yet." : `None of them was on ${ref.name}.`,
              ),
        ),
      ],
      () => PAUSE_MS,
    ),
  ];
}
