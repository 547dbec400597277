// The list of hits, their right and wrong marks, and what the search is made of.

import * as address from "./address.js";
import { $, counted, element, fill, fromTemplate, percent, setRows } from "./dom.js";
import { corrected, describe, showThumbnail } from "./tile.js";

const NOTHING = { hits: [], marked: [], total: 0, score_range: [0, 0] };
let answer = NOTHING;
let onPick;

export const onHit = (callback) => (onPick = callback);

// In place of the hits, while there are none to trust.
export function showInstead(heading) {
  show(NOTHING);
  $("#count").textContent = heading;
}

// `parameters` are those that gave the answer, so that a download has the same rows.
export function show(next, parameters) {
  answer = next;
  const { hits, total } = answer;
  $("#count").textContent = counted(total, "tile") + (total > hits.length ? `, best ${hits.length} listed` : "");
  $("#downloads").hidden = !total;
  for (const link of $("#downloads").children) link.href = `${link.dataset.file}?${parameters}`;
  redraw();
}

export function redraw() {
  const named = ["class", "tag"].flatMap((key) => address.getAll(key).map((name) => chip(key, name, `${key}: ${name}`)));
  $("#chips").replaceChildren(...named, ...answer.marked.map(markChip));
  setRows($("#hits"), answer.hits.map(hitRow));
  showAddress();
}

export function showAddress() {
  $("#legend").hidden = address.isSearch();
  $("#results").hidden = !address.isSearch();
  const [low, high] = answer.score_range.map((score) => score.toFixed(2));
  $("#heat").checked = Boolean(address.get("heat"));
  $("#heat-choice").hidden = low === high && !$("#heat").checked;
  fill($("#ramp"), { low: `Score ${low}`, high }).hidden = !(answer.total && $("#heat").checked);
  for (const row of $("#hits").children) row.classList.toggle("selected", row.dataset.tile === address.get("tile"));
}

function hitRow(tile, index) {
  const row = fromTemplate("#hit-row", { rank: index + 1, caption: corrected(tile).caption });
  const isExample = address.getAll("like").includes(tile.tile_id);
  const measure = address.get("like") && !address.get("q") ? `${percent(tile.score)} alike` : `${percent(tile.confidence)} confident`;
  describe(row, tile, isExample ? "your example" : measure, tile.acquired?.slice(0, 10));
  row.dataset.tile = tile.tile_id;
  row.querySelector(".open").onclick = () => onPick(tile);
  for (const button of row.querySelectorAll(".verdict")) {
    button.ariaPressed = address.getAll(button.name).includes(tile.tile_id);
    button.onclick = () => toggle(button.name, tile.tile_id);
  }
  return row;
}

function chip(key, value, text) {
  const button = element("button", "", { className: `chip removable ${key}`, title: `Remove ${text}` });
  button.append(element("span", text));
  button.onclick = () => toggle(key, value);
  return button;
}

function markChip(tile) {
  const key = address.getAll("like").includes(tile.tile_id) ? "like" : "unlike";
  const button = chip(key, tile.tile_id, `${key} “${corrected(tile).caption}”`);
  button.prepend(element("img"));
  showThumbnail(button.firstChild, tile);
  return button;
}

function toggle(key, value) {
  const without = (name) => address.getAll(name).filter((each) => each !== value);
  const values = address.getAll(key).includes(value) ? without(key) : [...without(key), value];
  address.go({ like: without("like"), unlike: without("unlike"), [key]: values });
}

$("#clear").onclick = () => address.search({});
$("#heat").onchange = ({ target }) => address.adjust({ heat: target.checked && "1" });
