// Editing the caption, class and tags of the tile on the card. The server keeps the edits.

import { ask } from "./api.js";
import * as card from "./card.js";
import { $, counted } from "./dom.js";
import * as map from "./map.js";
import { attempt } from "./notices.js";
import * as results from "./results.js";
import { context, corrected, split } from "./tile.js";

const editor = $("#editor");
let knownTags = [];

// Gets the corrections, or with `options` changes one, and shows them all.
export async function load(parameters, options) {
  const { features } = await ask("corrections.geojson", parameters, options);
  context.corrections = new Map(features.map(({ properties }) => [properties.tile_id, properties]));
  $("#corrections").hidden = !features.length;
  $("#corrections a").textContent = `Download ${counted(features.length, "correction")}`;
  map.showCorrected(features);
  card.show(card.tile);
  results.redraw();
}

export function showLayer({ known }) {
  $("#known-classes").replaceChildren(...known.classes.map((name) => new Option(name)));
  knownTags = known.tags;
}

const change = (method, body) =>
  attempt("correction", async () => {
    await load(new URLSearchParams({ tile: card.tile.tile_id }), { method, body });
    finish();
  });

function finish() {
  card.showEditor(false);
  $("#edit").focus();
}

$("#edit").onclick = () => {
  const { caption, scene_class, tags } = corrected(card.tile);
  editor.caption.value = caption;
  editor.scene_class.value = scene_class ?? "";
  editor.tags.value = split(tags).join(", ");
  card.showEditor(true);
  editor.caption.focus();
};
// The browser suggests whole values, so each suggestion repeats the tags before the last comma.
editor.tags.oninput = ({ target }) => {
  const before = target.value.match(/^.*,\s*/)?.[0] ?? "";
  $("#known-tags").replaceChildren(...knownTags.map((name) => new Option(before + name)));
};
editor.onsubmit = (event) => {
  event.preventDefault();
  change("PUT", JSON.stringify({ tile_id: card.tile.tile_id, ...Object.fromEntries(new FormData(editor)) }));
};
$("#cancel").onclick = finish;
$("#undo").onclick = () => change("DELETE");
