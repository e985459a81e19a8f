// The speeds of the machine that a plan assumes.

import { figure, withWholeFlags } from "./dom.js";
import { bandwidth } from "./format.js";
import { tile } from "./shell.js";

/** @typedef {Record<`${"memory" | "disk" | "gpu"}_bytes_per_second`, number | null>} Speeds */

/** @param {Speeds} speeds @param {{ bytes_per_second: number | null }[]} gpus */
export function speedTiles(speeds, gpus) {
  /** @param {string} what @param {number | null} rate @param {string} flag */
  const assumed = (what, rate, flag) =>
    rate !== null &&
    tile(`${what} is read at`, figure(rate, bandwidth), withWholeFlags(`assumed; ${flag} sets another`));
  return [
    assumed("Memory", speeds.memory_bytes_per_second, "--memory-speed"),
    assumed("The disk", speeds.disk_bytes_per_second, "--disk-speed"),
    ...gpus.map((gpu, index) =>
      assumed(
        gpus.length > 1 ? `GPU ${index + 1}` : "The GPU",
        speeds.gpu_bytes_per_second ?? gpu.bytes_per_second,
        "--gpu-speed",
      ),
    ),
  ];
}
