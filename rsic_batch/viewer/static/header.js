// The top of the panel: how much of the layer there is, and the search form.

import * as address from "./address.js";
import { $, counted, element, number } from "./dom.js";
import * as map from "./map.js";
import { listed, say } from "./notices.js";

let lastQuery;

export function showLayer(layer) {
  const { tiles, pending, failed, lost, failed_scenes, dates } = layer;
  const planned = tiles + pending + failed + lost;
  const count = (planned > tiles ? `${number(tiles)} of ` : "") + counted(planned, "tile");
  document.title = `${layer.name} · rsic`;
  $("#name").textContent = layer.name;
  $("#summary").textContent = `${count} · ${counted(layer.scenes, "scene")} · ${layer.model}`;
  const gaps = [[pending, "pending", "pending"], [failed, "failed", "failed"], [lost, "damaged or missing", "failed"]];
  $("#gaps").replaceChildren(
    ...gaps.filter(([n]) => n).map(([n, fate, kind]) => element("span", `${number(n)} ${fate}`, { className: `hatched ${kind}` })),
  );
  say(
    "gaps",
    lost && `The layer is damaged, and ${counted(lost, "tile")} cannot be shown or searched. Caption its scenes again to mend it.`,
    failed_scenes.length && `Not captioned, since they could not be read: ${listed(failed_scenes)}.`,
    !planned && "This layer has no tiles yet.",
  );

  const choices = [...new Set([...dates, ...address.getAll("date")])];
  $("#date").replaceChildren(new Option("All dates", ""), ...choices.map((date) => new Option(date)));
  $("#date").hidden = choices.length < 2 && !address.get("date");
  $("#date").value = address.get("date") ?? "";
}

export function showFailure() {
  if (!$("#summary").textContent) $("#name").textContent = "The layer cannot be opened";
}

export function showAddress() {
  // What the user is typing stays until the search itself changes.
  const query = String(address.pick(address.WANTED));
  if (query !== lastQuery) $("#query").value = address.get("q") ?? "";
  lastQuery = query;
  $("#in-view").checked = Boolean(address.get("bbox"));
}

$("#search").onsubmit = (event) => {
  event.preventDefault();
  address.search({ q: $("#query").value.trim(), bbox: address.get("bbox") && map.bbox() });
};
$("#in-view").onchange = ({ target }) => address.go({ bbox: target.checked && map.bbox() });
$("#date").onchange = ({ target }) => address.go({ date: target.value, tile: null, top: null });
