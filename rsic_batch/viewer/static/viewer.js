// The page. Whatever comes from the layer reaches it through textContent, never as HTML.

import { LayerMap } from "./map.js";

const $ = (selector) => document.querySelector(selector);
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

async function get(path, parameters = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`).catch(() => {
    throw new Error("The viewer has stopped. Run `rsic view` again.");
  });
  const body = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(body.error);
  return body;
}

function fill(element, fields) {
  for (const slot of element.querySelectorAll("[data-field]")) slot.textContent = fields[slot.dataset.field];
  return element;
}

const fromTemplate = (id, fields) => fill($(id).content.firstElementChild.cloneNode(true), fields);

function say(message) {
  $("#note").textContent = message;
  $("#note").hidden = !message;
}

window.addEventListener("unhandledrejection", (event) => say(event.reason.message));

const layer = await get("layer");
const map = new LayerMap($("#map"), layer.version);
const colours = new Map(layer.classes.map((entry) => [entry.name, entry.colour]));
let currentSearch = null;

function tag(text, colour) {
  const element = Object.assign(document.createElement("span"), { textContent: text });
  if (colour) element.style.setProperty("--colour", colour);
  element.classList.toggle("dotted", Boolean(colour));
  return element;
}

function describe(element, tile, ...extras) {
  element.querySelector("img").src = `thumbnail?${new URLSearchParams({ tile: tile.tile_id, v: layer.version })}`;
  const tags = [
    tile.scene_class && tag(tile.scene_class, colours.get(tile.scene_class)),
    tile.unfamiliar && Object.assign(tag("unfamiliar"), { className: "warning" }),
    ...extras.map((text) => tag(text)),
  ];
  element.querySelector(".tags").replaceChildren(...tags.filter(Boolean));
}

function select(tile, options) {
  map.select(tile, options);
  $("#detail").hidden = !tile;
  for (const row of $("#hits").children) row.classList.toggle("selected", row.dataset.tile === tile?.tile_id);
  if (!tile) return;
  fill($("#detail"), {
    ...tile,
    confidence: percent(tile.confidence),
    example: `${tile.neighbour_id}, ${percent(tile.similarity)} alike`,
    source: [tile.scene.split("/").pop(), tile.acquired?.slice(0, 10)].filter(Boolean).join(", "),
  });
  describe($("#detail"), tile, `${tile.latitude.toFixed(5)}, ${tile.longitude.toFixed(5)}`);
  $("#detail meter").value = tile.confidence;
  $("#like").onclick = () => search({ like: tile.tile_id });
}

function hitRow(tile, index) {
  const row = fromTemplate("#hit-row", { rank: index + 1, caption: tile.caption });
  const measure = currentSearch.like ? `${percent(tile.score)} alike` : `${percent(tile.confidence)} confident`;
  describe(row, tile, measure);
  row.dataset.tile = tile.tile_id;
  row.onclick = () => select(tile, { reveal: true });
  return row;
}

// `asked` has one of q, like and class. Null goes back to the legend.
async function search(asked) {
  currentSearch = asked;
  $("#query").value = asked?.q ?? "";
  history.replaceState(null, "", `?${new URLSearchParams(asked ?? {})}`);
  const parameters = { ...asked, ...($("#in-view").checked && { bbox: map.bbox() }) };
  document.body.classList.add("busy");
  const answer = asked ? get("search", parameters) : Promise.resolve({ hits: [], total: 0 });
  const { hits, total, note } = await answer.finally(() => document.body.classList.remove("busy"));
  if (currentSearch !== asked) return;

  say(note);
  $("#legend").hidden = Boolean(asked);
  $("#results").hidden = !asked;
  $("#downloads").hidden = !total;
  const shown = total > hits.length ? `, best ${hits.length} listed` : "";
  $("#count").textContent = counted(total, asked?.like ? "look-alike" : "tile") + shown;
  $("#hits").replaceChildren(...hits.map(hitRow));
  $("#hits").scrollTop = 0;
  for (const link of $("#downloads").children) {
    link.href = `hits.${link.dataset.type}?${new URLSearchParams(parameters)}`;
  }
  map.highlight(total && !asked.like ? asked : {});
  map.showHits(hits, select);
}

function classRow({ name, tiles, colour }) {
  const row = fromTemplate("#class-row", { name: name || "no class", tiles: tiles.toLocaleString("en") });
  row.style.setProperty("--colour", colour);
  row.style.setProperty("--share", tiles / layer.classes[0].tiles);
  row.disabled = !name;
  row.onclick = () => search({ class: name });
  return row;
}

function showLayer() {
  document.title = `${layer.name} · rsic`;
  $("#name").textContent = layer.name;
  $("#summary").textContent = `${counted(layer.tiles, "tile")} · ${counted(layer.scenes, "scene")} · ${layer.model}`;
  $("#classes").replaceChildren(...layer.classes.map(classRow));
  if (!layer.tiles) return say("This layer has no tiles yet.");

  const places = [{ name: "Whole layer", bounds: layer.bounds }, ...layer.places.filter((place) => place.bounds)];
  $("#places").replaceChildren(...places.map((place) => new Option(place.name)));
  $("#places").hidden = places.length < 3;
  $("#places").onchange = () => map.fit(places[$("#places").selectedIndex].bounds);
  // Scenes far apart would be specks on an empty map, so start at the largest.
  const scattered = places[1] && map.zoomThatFits(places[1].bounds) - map.zoomThatFits(layer.bounds) > 7;
  $("#places").selectedIndex = scattered ? 1 : 0;
  $("#places").onchange();
}

$("#search").onsubmit = (event) => {
  event.preventDefault();
  const q = $("#query").value.trim();
  search(q ? { q } : null);
};
$("#in-view").onchange = () => currentSearch && search({ ...currentSearch });
$("#clear").onclick = () => search(null);
$("#close").onclick = () => select(null);
$("#opacity").oninput = (event) => map.overlay.setOpacity(event.target.value);
document.addEventListener("keydown", (event) => event.key === "Escape" && select(null));
map.map.on("click", async ({ latlng }) => select(await get("tile", { lon: latlng.wrap().lng, lat: latlng.lat })));
map.imagery.on("load", async () => {
  const [problem] = await get("problems");
  if (problem && !currentSearch) say(`Some imagery cannot be shown. ${problem}`);
});

showLayer();
map.start();
const linked = [...new URLSearchParams(location.search)].find(([key]) => ["q", "like", "class"].includes(key));
if (linked) search(Object.fromEntries([linked]));
