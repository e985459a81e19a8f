// The page of `plan` for several files.

import { adviceLines } from "../ui/commands.js";
import { pageData } from "../ui/data.js";
import { fill, h } from "../ui/dom.js";
import { bytes, rounded, whole } from "../ui/format.js";
import { footnote, notices, section, showPage, tiles } from "../ui/shell.js";
import { speedTiles } from "../ui/speeds.js";
import { Table } from "../ui/table.js";

/** @import { Plan } from "../plan/data.js" */
/** @import { Column } from "../ui/table.js" */

/**
 * @typedef {object} Setting
 * @property {string} file
 * @property {number} bits_per_weight
 * @property {string} key_type
 * @property {string} value_type
 * @property {string} placement
 * @property {("weights" | "kv_cache")[]} trades
 */

/** @typedef {Setting & Pick<Plan, "context" | "ram_bytes" | "host" | "gpu" | "gpus" | "prediction" | "advice">} Row */

const TRADES = { weights: "weights", kv_cache: "cache" };

/** @param {"tokens_per_second_when_empty" | "tokens_per_second" | "prompt_tokens_per_second"} kind */
const speed = (kind) => (/** @type {Row} */ row) =>
  row.advice.kind === "too_small" ? undefined : row.prediction[kind]?.expected;

/** @param {Row} row */
const ramOf = ({ advice, host, ram_bytes: ram }) =>
  host.total_bytes - (advice.kind === "run" ? host.weight_bytes - ram : 0);

/** @param {Row[]} rows @returns {Column<Row>[]} */
function rankingColumns(rows) {
  return [
    { title: "Row", value: (row) => rows.indexOf(row) + 1, format: whole },
    { title: "File", class: "name", value: (row) => row.file },
    { title: "KV type", value: (row) => [...new Set([row.key_type, row.value_type])].join(",") },
    { title: "Empty", value: speed("tokens_per_second_when_empty"), format: rounded },
    { title: "Full", value: speed("tokens_per_second"), format: rounded },
    { title: "Prompt", value: speed("prompt_tokens_per_second"), format: rounded },
    { title: "Trades", value: (row) => row.trades.map((trade) => TRADES[trade]).join(", ") },
    { title: "Bits", value: (row) => row.bits_per_weight, format: rounded },
    { title: "Context", value: (row) => row.context, format: whole },
    { title: "RAM", value: ramOf, format: bytes },
    {
      title: "GPU",
      value: (row) => row.gpu?.total_bytes,
      format: bytes,
      cell: (row) => row.gpus.map((gpu) => bytes(gpu.total_bytes)).join(" + ") || undefined,
    },
    { title: "Placement", class: "name", value: (row) => row.placement },
  ];
}

showPage(() => {
  /** @type {{ text: string, machine: string | null, rows: Row[], finest_row: number | null, notes: string[] } & Pick<Plan, "speeds" | "gpus">} */
  const { text, machine, speeds, gpus, rows, finest_row: finest, notes } = pageData();
  const commands = h("div", { class: "stack" });
  let chosen = rows[finest ?? 0];
  /** @param {Row} row */
  const choose = (row) => {
    chosen = row;
    fill(commands, adviceLines(row.advice));
  };
  if (chosen) choose(chosen);
  const isChosen = (/** @type {Row} */ row) => row === chosen;
  return {
    subject: document.title,
    answer: [text],
    details: [machine && `for ${machine}`],
    summary: [tiles(speedTiles(speeds, gpus)), notices(notes)],
    sections: [
      section(
        "rows",
        "Ranking",
        "Choose a row to see its command.",
        commands,
        new Table({ label: "Ranking", columns: rankingColumns(rows), rows, choose, isChosen }).element,
        footnote(
          "Speeds are predicted tokens a second: generation with the context empty and full, and a prompt of 512 tokens. ",
          "A row that trades quality for speed has fewer bits a weight than another file of its model, or a quantised KV cache.",
        ),
      ),
    ],
  };
});
