// The streams that feed tables, and how far behind each is.
import { MAIN, pageHref } from "./address.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { count, when } from "./format.js";
import { action, badge, card, grid, heading, live, nothing, tableLink } from "./parts.js";

const STREAMS = "frazil/v1/streams";
const PAUSE_MS = 2000;

/** @param {Stream} stream */
function source({ "source-table": table, topic, "topic-pattern": pattern }) {
  return table ? tableLink(table) : h("code", {}, topic ?? pattern);
}

/**
 * @param {Stream[]} streams
 * @param {HTMLElement} notice
 * @param {() => void} refresh
 */
function streamGrid(streams, notice, refresh) {
  /** @param {Stream} stream */
  function toggle({ name, status }) {
    const verb = ["paused", "failed"].includes(status.state) ? "Resume" : "Pause";
    const path = `${STREAMS}/${encodeURIComponent(name)}/${verb.toLowerCase()}`;
    return action(verb, name, notice, () => call(path, { method: "POST" }).then(refresh));
  }
  /** @type {Column<Stream>[]} */
  const columns = [
    { title: "Stream", cell: ({ name }) => h("b", {}, name) },
    { title: "From", cell: source },
    { title: "To", cell: ({ table }) => tableLink(table) },
    {
      title: "State",
      cell: ({ status }) => [badge(status.state), " ", status.reason],
      kind: "wide",
    },
    { title: "Lag", cell: ({ status }) => h("b", {}, count(status.lag)), kind: "number" },
    { title: "Records", cell: ({ status }) => count(status.records), kind: "number" },
    { title: "Dead letters", cell: ({ status }) => count(status["dead-letters"]), kind: "number" },
    { title: "Last commit", cell: ({ status }) => when(status["committed-ms"]), kind: "number" },
    { title: "Action", cell: toggle, kind: "tight" },
  ];
  return grid("Streams", columns, streams);
}

/** @param {Visit} visit */
export function streamsPage({ ref, signal }) {
  const top = heading(
    "Streams",
    "Each feeds a table from Kafka or from another table, exactly once.",
  );
  if (ref.name !== MAIN) {
    const link = h("a", { href: pageHref("streams", {}, MAIN) }, "Show them");
    return [top, h("p", { class: "note" }, "Streams read and write only main. ", link)];
  }
  const notice = h("div");
  const none = [
    "There is none. ",
    h("code", {}, "frazil stream create --help"),
    " shows how to make one.",
  ];
  /** @type {(reply: {streams: Stream[]}, refresh: () => void) => Child} */
  const show = ({ streams }, refresh) =>
    card(
      "Streams",
      null,
      notice,
      streams.length ? streamGrid(streams, notice, refresh) : nothing(none),
    );
  return [
    top,
    live(
      signal,
      () => call(STREAMS, { signal }),
      show,
      () => PAUSE_MS,
    ),
  ];
}
