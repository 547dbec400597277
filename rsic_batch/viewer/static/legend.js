// The layer's classes and tags, with their counts. A click on one finds its tiles.

import * as address from "./address.js";
import { $, fromTemplate, number, setRows } from "./dom.js";

export function showLayer(layer) {
  $("#legend-kind").hidden = !layer.tags.length;
  $("#legend-kind").onchange = () => showLayer(layer);
  const kind = layer.tags.length ? $("#legend-kind :checked").value : "class";
  const entries = kind === "tag" ? layer.tags : layer.classes;
  const rows = entries.map(({ name, tiles }) => {
    const row = fromTemplate("#entry-row", { name: name || "no class", tiles: number(tiles) });
    row.className = kind;
    row.style.setProperty("--colour", kind === "tag" ? "var(--quiet)" : layer.colours[name]);
    row.style.setProperty("--share", tiles / entries[0].tiles);
    if (name) row.onclick = () => address.search({ [kind]: name });
    return row;
  });
  setRows($("#entries"), rows);
}
