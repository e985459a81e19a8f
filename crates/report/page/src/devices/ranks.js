// How a job's ranks stand against each other.

import { barColumn } from "../ui/bars.js";
import { factor, whole } from "../ui/format.js";
import { panel } from "../ui/shell.js";
import { Table } from "../ui/table.js";

/** @import { Column } from "../ui/table.js" */
/** @import { Device, Rank } from "./data.js" */

/** @param {Device} device */
export function ranksPanel({ name, job }) {
  if (!job) return undefined;
  const colour = (/** @type {Rank} */ rank) => (rank.outlier_in > 0 ? "var(--series-4)" : "var(--series-1)");
  /** @type {Column<Rank>[]} */
  const columns = [
    { title: "Rank", value: (rank) => rank.rank },
    { title: "Host", value: (rank) => rank.host },
    barColumn("Time over the others' median", job.ranks, (rank) => rank.over_others, factor, colour),
    { title: "Outlier in", value: (rank) => rank.outlier_in, format: whole },
    { title: "Results", value: (rank) => rank.results, format: whole },
    { title: "Failed", value: (rank) => rank.failed, format: whole },
  ];
  const title = `${name}: ${whole(job.ranks.length)} of ${whole(job.world_size)}`;
  return panel(title, new Table({ label: `Ranks of ${name}`, columns, rows: job.ranks }).element);
}
