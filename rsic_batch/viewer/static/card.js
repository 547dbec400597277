// The card of the chosen tile.

import * as address from "./address.js";
import { $, element, fill, percent } from "./dom.js";
import { context, corrected, describe, split } from "./tile.js";

const card = $("#detail");
export let tile = null;

export function show(next) {
  if (next?.tile_id !== tile?.tile_id) showEditor(false);
  tile = next;
  card.hidden = !tile;
  if (!tile) return;
  const { caption, tags } = corrected(tile);
  const isCorrected = context.corrections.has(tile.tile_id);
  fill(card, {
    ...tile,
    caption,
    said: tile.caption,
    said_labels: [tile.scene_class, split(tile.tags).join(", ")].filter(Boolean).join(" · "),
    confidence: percent(tile.confidence),
    example: `${tile.neighbour_id}, ${percent(tile.similarity)} alike`,
    source: [tile.scene.split("/").pop(), tile.acquired?.slice(0, 10)].filter(Boolean).join(", "),
  });
  describe(card, tile, `${tile.latitude.toFixed(5)}, ${tile.longitude.toFixed(5)}`);
  $("#detail meter").value = tile.confidence;
  const chances = isCorrected ? [] : split(tile.tag_probabilities);
  $("#tags").replaceChildren(...split(tags).map((name, index) => tagChip(name, chances[index])));
  for (const each of card.querySelectorAll(".if-tags")) each.hidden = !tags;
  for (const each of card.querySelectorAll(".if-corrected")) each.hidden = !isCorrected;
}

export function showEditor(shown) {
  $("#editor").hidden = !shown;
  $("#reading").hidden = shown;
}

export const focus = () => card.focus({ preventScroll: true });

const tagChip = (name, chance) => element("span", chance ? `${name} ${percent(chance)}` : name, { className: "chip" });

function close() {
  ($(".hit.selected .open") ?? $("#map")).focus({ preventScroll: true });
  address.adjust({ tile: null });
}

$("#like").onclick = () => address.search({ like: tile.tile_id });
$("#close").onclick = close;
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && tile) $("#editor").hidden ? close() : $("#cancel").click();
});
