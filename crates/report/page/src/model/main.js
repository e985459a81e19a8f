// The page of `inspect`.

import { toolbar } from "../ui/controls.js";
import { pageData, unpackJson } from "../ui/data.js";
import { figure } from "../ui/dom.js";
import { bandwidth, bytes, counted, quantity, rounded, whole } from "../ui/format.js";
import { entryList, notices, section, showPage, tile, tiles } from "../ui/shell.js";
import { resolved } from "../ui/theme.js";
import { componentColour, familyLegend, towerOf } from "./families.js";
import { Layout } from "./layout.js";
import { FileMap } from "./map.js";
import { Selection } from "./selection.js";
import { sizesByGroup, sizesByLayer } from "./sizes.js";
import { tensorTable } from "./tensors.js";

/** @import { Inspection } from "./data.js" */
/** @import { Tensor } from "./layout.js" */

/** @param {Inspection} model */
function modelAnswer({ parameters, size_bytes: size, bytes_per_token: perToken, tensor_count: tensors }) {
  if (tensors === 0) return ["This file holds metadata and no tensors."];
  const reads = perToken === null ? [] : [", and a generated token reads ", figure(perToken, bytes)];
  return [figure(parameters, quantity), " parameters take ", figure(size, bytes), ...reads, "."];
}

/** @param {Inspection} model */
function modelDetails({ architecture, shape, tensor_count: tensors }) {
  const { layers, width, heads, kv_heads: kvHeads, experts, experts_used: used } = shape;
  return [
    architecture,
    counted(tensors, "tensor"),
    layers !== null && counted(layers, "layer"),
    width !== null && `width ${whole(width)}`,
    heads !== null && counted(heads, "head") + (kvHeads === null ? "" : `, ${kvHeads} for KV`),
    experts !== null && counted(experts, "expert") + (used === null ? "" : `, ${used} per token`),
  ];
}

/** @param {Inspection} model */
function modelTiles({
  size_bytes: size,
  bits_per_weight: bits,
  active_parameters: active,
  kv_cache: cache,
  ceiling,
}) {
  const types = cache && [...new Set([cache.key_type, cache.value_type])].join(" and ");
  const state = cache?.recurrent_bytes ? bytes(cache.recurrent_bytes) : "an unknown size";
  const atContext = ceiling?.tokens_per_second_at_context;
  return tiles(
    tile("Weights", figure(size, bytes), bits !== null && [figure(bits, rounded), " bits per weight"]),
    active !== null && tile("Active parameters", figure(active, quantity), "in each token"),
    cache &&
      tile("KV cache", figure(cache.size_bytes, bytes), [
        `${counted(cache.context, "token")} in ${types}`,
        cache.recurrent_bytes !== 0 && `, plus ${state} of recurrent state`,
      ]),
    ceiling &&
      tile(
        "Speed limit",
        [figure(ceiling.tokens_per_second, rounded), " tokens/s"],
        [
          `at ${bandwidth(ceiling.bandwidth.bytes_per_second)} ${ceiling.bandwidth.measured ? "measured" : "given"}`,
          ...(atContext ? ["; ", figure(atContext, rounded), " at full context"] : []),
        ],
      ),
  );
}

showPage(async () => {
  /** @type {{ inspection: Inspection, facts: [string, string][], notices: string[], table: string }} */
  const data = pageData();
  const model = data.inspection;
  const table = await unpackJson(data.table);
  /** @type {number[]} */
  const perToken = table.bytes_per_token;
  const layout = new Layout(table, towerOf);
  const selection = new Selection();
  const map = new FileMap(layout, selection, {
    colour: (tensor) => resolved(componentColour(tensor.component)),
  });
  const key = familyLegend(layout.tensors.map((tensor) => tensor.component));
  const reads = {
    title: "Read per token",
    value: (/** @type {Tensor} */ tensor) => perToken[tensor.id],
    format: bytes,
  };

  const facts = section("facts", "Facts", undefined, entryList(data.facts));
  const sections = [
    section("map", "File map", undefined, toolbar(key, map.explorer.zoomButtons()), map.element),
    facts,
    section(
      "sizes",
      "Sizes",
      undefined,
      sizesByLayer(model.layers, layout, selection),
      sizesByGroup("Component", model.components, componentColour),
      sizesByGroup("Type", model.types, () => "var(--series-8)"),
    ),
    section(
      "tensors",
      "Tensors",
      undefined,
      tensorTable(layout, selection, model.bytes_per_token === null ? [] : [reads]),
    ),
  ];
  return {
    subject: document.title,
    answer: modelAnswer(model),
    details: modelDetails(model),
    summary: [modelTiles(model), notices(data.notices)],
    sections: model.tensor_count > 0 ? sections : [facts],
    dock: [selection.status(layout)],
  };
});
