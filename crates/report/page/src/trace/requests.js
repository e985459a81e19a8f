// What a server's users felt: a lane for each slot, the requests, and speed against depth.

import { Plot } from "../charts/plot.js";
import { Span } from "../charts/span.js";
import { legend, toolbar } from "../ui/controls.js";
import { figure } from "../ui/dom.js";
import { capitalised, counted, factor, nanoseconds, percent, rounded, whole } from "../ui/format.js";
import { clamp, extremes } from "../ui/numbers.js";
import { entryList, footnote, section, tile, tiles } from "../ui/shell.js";
import { Table, gridTable } from "../ui/table.js";
import { resolved } from "../ui/theme.js";
import { PHASES } from "./run.js";

/** @import { Interval } from "../charts/span.js" */
/** @import { Tip } from "../charts/tooltip.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Column } from "../ui/table.js" */
/** @import { DepthSpeed, Request, Serving, Speculation, Stall } from "./data.js" */
/** @import { Run } from "./run.js" */

const SHORTEST_SPAN_NS = 1e6;
const LANE_HEIGHT = 44;
const QUEUE = { name: "In the queue", colour: "var(--muted)" };
const PROMPT = { name: "Prompt", colour: PHASES.prompt.colour };
const REPLY = { name: "Reply", colour: PHASES.generate.colour };
const STALL = { name: "Stall", colour: "var(--ink)" };

/** @param {number} time */
const speedOf = (time) => 1e9 / time;
/** @param {Request} request */
const endOf = (request) => request.time_ns + request.duration_ns;
/** @param {Request} request */
const arrivalOf = (request) => request.time_ns - (request.queue_ns ?? 0);
/** @param {Request} request */
const replyFrom = (request) => request.time_ns + (request.first_token_ns ?? request.duration_ns);
/** @param {Request} request */
const replySpeed = (request) =>
  request.generated_tokens > 1
    ? speedOf((endOf(request) - replyFrom(request)) / (request.generated_tokens - 1))
    : null;

/** @param {Serving} serving @returns {Child[]} */
export function servingAnswer({ requests, felt_first_token_ns: first, reply_ns_per_token: reply, stalls }) {
  return [
    `The server had ${counted(requests, "request")}.`,
    ...(first ? [" In the median, the first token took ", figure(first.median, nanoseconds)] : []),
    ...(reply ? [", and a reply ran at ", figure(speedOf(reply.median), rounded), " tokens a second"] : []),
    first && ".",
    ...(stalls.length > 0
      ? [" Replies froze for up to ", figure(stalls[0].duration_ns, nanoseconds), "."]
      : []),
  ];
}

/** @param {Speculation | null} speculation */
export const draftTile = (speculation) =>
  speculation &&
  tile(
    "Drafts accepted",
    figure(speculation.acceptance, percent),
    speculation.speed_up === null
      ? "net gain not known"
      : `${factor(speculation.speed_up)} the speed without`,
  );

/** @param {Serving} serving @param {Speculation | null} speculation */
export function servingTiles(serving, speculation) {
  const { felt_first_token_ns: first, queue_ns: queue, reply_ns_per_token: reply } = serving;
  const worst = (/** @type {number} */ time) => ["at worst ", figure(time, nanoseconds)];
  return tiles(
    tile("In the queue", figure(queue?.median, nanoseconds, "not seen"), queue && worst(queue.most)),
    first && tile("First token", figure(first.median, nanoseconds), worst(first.most)),
    reply &&
      tile(
        "A reply",
        [figure(speedOf(reply.median), rounded), " tokens/s"],
        ["at worst ", figure(speedOf(reply.most), rounded)],
      ),
    tile("Longest gap", figure(serving.longest_gap_ns, nanoseconds), counted(serving.stall_count, "stall")),
    tile("From the cache", figure(serving.cached_share, percent), counted(serving.cached_tokens, "token")),
    draftTile(speculation),
  );
}

/** @type {Column<Request>[]} */
const REQUEST_COLUMNS = [
  { title: "Request", value: (row) => String(row.request) },
  { title: "Slot", value: (row) => row.sequence, format: whole },
  { title: "Began at", value: (row) => row.time_ns, format: nanoseconds },
  { title: "In the queue", value: (row) => row.queue_ns, format: nanoseconds },
  { title: "Prompt", value: (row) => row.prompt_tokens, format: whole },
  { title: "Cached", value: (row) => row.cached_tokens, format: whole },
  { title: "Then first token", value: (row) => row.first_token_ns, format: nanoseconds },
  { title: "Reply", value: (row) => row.generated_tokens, format: whole },
  { title: "Tokens/s", value: replySpeed, format: rounded },
  { title: "Longest gap", value: (row) => row.longest_gap_ns, format: nanoseconds },
];

/** @param {Request} request @param {Stall} stall */
const suffers = (request, stall) =>
  replyFrom(request) <= stall.time_ns && stall.time_ns + stall.duration_ns <= endOf(request);

/** @param {Serving} serving @param {string[]} causes One for each stall. */
function lanes({ latest: requests, stalls }, causes) {
  const slots = [...new Set(requests.map((request) => request.sequence))].sort((one, other) => one - other);
  const span = new Span(extremes([...requests.map(arrivalOf), ...requests.map(endOf)]), SHORTEST_SPAN_NS);
  const laneOf = (/** @type {Request} */ request) => slots.indexOf(request.sequence);
  /** @param {Request} request @param {Interval} across @param {Interval} [up] */
  const box = (request, across, up = [-0.25, 0.3]) =>
    plot.band(across, [laneOf(request) + up[0], laneOf(request) + up[1]]);

  /** @param {number} index @returns {Tip} */
  function describe(index) {
    const request = requests[index];
    const stall = stalls.findIndex((each) => suffers(request, each));
    return {
      title: `Request ${whole(request.request)}`,
      rows: [
        ...REQUEST_COLUMNS.slice(2).map(
          ({ title, value, format = whole }) =>
            /** @type {[string, Child]} */ ([
              title,
              figure(/** @type {number | null} */ (value(request)), format),
            ]),
        ),
        request.drafted_tokens > 0 && ["Accepted", `${request.accepted_tokens} of ${request.drafted_tokens}`],
        stall >= 0 && ["Stalled by", causes[stall]],
      ],
    };
  }

  /** @type {Plot<number>} */
  const plot = new Plot({
    label: "Requests by slot",
    height: 70 + Math.min(LANE_HEIGHT * slots.length, 640),
    span,
    x: { label: "Time since the start", range: () => span.shown.value, format: nanoseconds },
    y: {
      label: "Slot",
      range: () => [-0.5, slots.length - 0.5],
      ticks: () => [...slots.keys()],
      format: (lane) => whole(slots[lane]),
      downwards: true,
      noGrid: true,
    },
    paint(context) {
      /** @param {{ colour: string }} kind @param {Parameters<typeof box>} place */
      const draw = ({ colour }, ...place) => {
        const { left, top, width, height } = box(...place);
        context.fillStyle = resolved(colour);
        if (width > 0) context.fillRect(left, top, Math.max(width, 1), height);
      };
      for (const request of requests) {
        draw(QUEUE, request, [arrivalOf(request), request.time_ns], [-0.4, -0.32]);
        draw(PROMPT, request, [request.time_ns, replyFrom(request)]);
        draw(REPLY, request, [replyFrom(request), endOf(request)]);
        for (const stall of stalls.filter((each) => suffers(request, each)))
          draw(STALL, request, [stall.time_ns, stall.time_ns + stall.duration_ns], [-0.1, 0.15]);
      }
    },
    items: {
      at(left, top) {
        const [time, lane] = [plot.xAt(left), Math.round(plot.yAt(top))];
        const index = requests.findIndex(
          (request) => laneOf(request) === lane && arrivalOf(request) <= time && time <= endOf(request),
        );
        return index < 0 ? undefined : index;
      },
      step: (from, right) => clamp((from ?? -1) + right, 0, requests.length - 1),
      outline: (index) => [box(requests[index], [requests[index].time_ns, endOf(requests[index])])],
      extent: (index) => [arrivalOf(requests[index]), endOf(requests[index])],
      describe,
    },
  });
  return [toolbar(legend([QUEUE, PROMPT, REPLY, STALL]), plot.explorer.zoomButtons()), plot.element];
}

/** @param {Run} run */
export function requestsSection({ summary: { serving }, details: { said } }) {
  if (!serving) return false;
  const parts = { Requests: said.requests, Stalls: said.stalls, Cache: said.cache, Drafts: said.drafts };
  const entries = /** @type {[string, string][]} */ (Object.entries(parts).filter(([, text]) => text));
  const { latest: rows, requests } = serving;
  return section(
    "requests",
    "Requests",
    undefined,
    entryList(entries),
    said.waits && gridTable("For a request", said.waits),
    rows.length > 0 && lanes(serving, said.causes),
    rows.length < requests &&
      footnote(`The page keeps the last ${whole(rows.length)} of ${whole(requests)}.`),
    new Table({ label: "Requests", columns: REQUEST_COLUMNS, rows, rowsAtFirst: 8 }).element,
  );
}

/** @param {Run} run */
export function depthSection({ summary: { by_depth: rows } }) {
  /** @type {Column<DepthSpeed>[]} */
  const columns = [
    { title: "Phase", value: (row) => capitalised(PHASES[row.phase].name) },
    { title: "Positions", value: (row) => `${whole(row.from)} to ${whole(row.to - 1)}` },
    { title: "Sequences at once", value: (row) => row.sequences, format: whole },
    { title: "Tokens", value: (row) => row.tokens, format: whole },
    { title: "Tokens/s of each", value: (row) => row.tokens_per_second, format: rounded },
  ];
  const lead = "Attention costs more the further a sequence is into its context.";
  return (
    new Set(rows.map((row) => row.from)).size > 1 &&
    section("depth", "Speed against depth", lead, new Table({ label: "Depths", columns, rows }).element)
  );
}
