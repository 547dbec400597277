// The map: its view, the squares that the server draws, and the outlines over them.

import * as address from "./address.js";
import { $ } from "./dom.js";

const SQUARES = { tileSize: 512, zoomOffset: -1, minZoom: 1, maxZoom: 22, updateWhenZooming: false };
const PINNED_HITS = 20;

export const map = L.map("map", { attributionControl: false, zoomSnap: 0.25, maxZoom: 22, minZoom: 1 });
L.control.scale({ imperial: false, position: "bottomright" }).addTo(map);
map.setView([0, 0], 2);

// The view

let byUser = true;

// "Only in the current view" follows the user's own moves. A move made here leaves the hits alone.
function quietly(move) {
  byUser = false;
  move({ animate: false });
  byUser = true;
}

map.on("moveend", () => {
  const { lat, lng } = map.getCenter().wrap();
  const follows = byUser && address.get("bbox");
  address.adjust({ at: [lat.toFixed(6), lng.toFixed(6), map.getZoom()].join(), ...(follows && { bbox: bbox() }) });
});

export function bbox() {
  const box = map.wrapLatLngBounds(map.getBounds());
  const [west, east] = box.getEast() - box.getWest() < 360 ? [box.getWest(), box.getEast()] : [-180, 180];
  return [west, box.getSouth(), east, box.getNorth()].map((degrees) => degrees.toFixed(6)).join();
}

// Goes to the view in the address, or else to these bounds. Says whether there was either.
export function restore(bounds) {
  const [lat, lon, zoom] = address.get("at")?.split(",").map(Number) ?? [];
  const isView = Number.isFinite(lat + lon + zoom);
  if (isView) quietly((options) => map.setView([lat, lon], zoom, options));
  else if (bounds) quietly(() => fit(boxOf(bounds)));
  return isView || Boolean(bounds);
}

export function fit(box, maxZoom = 20) {
  map.fitBounds(box, { paddingTopLeft: [80, clearArea().min.y + 16], paddingBottomRight: [80, 40], maxZoom, animate: false });
}

export function fitUnlessSeen(tiles) {
  const boxes = tiles.map((tile) => outline(tile).getBounds());
  if (!tiles.length || boxes.some((box) => map.getBounds().intersects(box))) return;
  const points = tiles.map((tile) => [tile.latitude, turn(tile.longitude, tiles[0].longitude)]);
  quietly(() => fit(L.latLngBounds(points), Math.min(17, map.getBoundsZoom(boxes[0]) - 2)));
}

// Puts a tile in the middle of the map's clear part, at a size at which it can be seen whole.
export function centre(tile) {
  const box = outline(tile).getBounds();
  const clear = clearArea();
  const closest = map.getBoundsZoom(box, false, map.getSize().subtract(clear.getSize().multiplyBy(0.7)));
  const zoom = map.getZoom() > closest || map.getZoom() < closest - 2.5 ? closest - 1 : map.getZoom();
  const middle = map.project(box.getCenter(), zoom).subtract(clear.getCenter()).add(map.getSize().divideBy(2));
  quietly((options) => map.setView(map.unproject(middle, zoom), zoom, options));
}

export function uncover(point) {
  if (map.latLngToContainerPoint(point).y < clearArea().max.y) return;
  const paddingBottomRight = [0, map.getSize().y - clearArea().max.y + 80];
  quietly((options) => map.panInside(point, { ...options, paddingBottomRight }));
}

// In the map's pixels: below the tools and above the card.
function clearArea() {
  const [whole, tools, card] = ["#map", "#tools", "#detail"].map((id) => $(id).getBoundingClientRect());
  const top = tools.bottom - whole.top;
  const bottom = (card.height ? Math.min(card.top, whole.bottom) : whole.bottom) - whole.top;
  return L.bounds([0, top], [whole.width, Math.max(bottom, top + 60)]);
}

// The same longitude on the copy of the world that is nearest, which matters near 180 degrees.
const turn = (lon, near = map.getCenter().lng) => lon + 360 * Math.round((near - lon) / 360);

export function boxOf([west, south, east, north]) {
  const shift = turn((west + east) / 2) - (west + east) / 2;
  return L.latLngBounds([south, west + shift], [north, east + shift]);
}

// The squares

function squares(path) {
  const pane = map.createPane(`${path}Squares`, map.getPane("tilePane"));
  const layers = L.layerGroup().addTo(map);
  let shown = null;
  return (parameters) => {
    if (String(parameters) === String(shown)) return;
    // Old squares stay until the new have come, unless they are of other scenes.
    if (!parameters || ["date", "top"].some((key) => parameters.get(key) !== shown?.get(key))) layers.clearLayers();
    shown = parameters;
    if (!parameters) return;
    const old = layers.getLayers();
    L.tileLayer(`${path}/{z}/{x}/{y}?${parameters}`, { ...SQUARES, pane })
      .once("load", () => old.forEach((layer) => layers.removeLayer(layer)))
      .addTo(layers);
  };
}

export const showImagery = squares("imagery");
export const showOverlay = squares("overlay");
export const squareZoom = () => Math.round(map.getZoom()) + SQUARES.zoomOffset;
$("#opacity").oninput = ({ target }) => (map.getPane("overlaySquares").style.opacity = target.value);

// The outlines

// Gives a function that shows what `draw` makes. It is made again on each move, to stay in view.
export function drawing(draw) {
  const group = L.layerGroup().addTo(map);
  let shown = () => [];
  const redraw = () => {
    group.clearLayers();
    for (const layer of shown()) group.addLayer(layer);
  };
  map.on("moveend", redraw);
  return (...things) => {
    shown = () => draw(...things);
    redraw();
  };
}

function outline({ geometry }, style) {
  const near = turn(geometry.coordinates.flat(3)[0]);
  const coordsToLatLng = ([lon, lat]) => L.latLng(lat, turn(lon, near));
  return L.geoJSON(geometry, { style: { ...style, fill: false }, interactive: false, coordsToLatLng });
}

function pin(tile, index) {
  const icon = L.divIcon({ className: "rank", html: String(index + 1), iconSize: [22, 22] });
  const options = { icon, keyboard: false, zIndexOffset: 100 * (PINNED_HITS - index) };
  return L.marker([tile.latitude, turn(tile.longitude)], options).on("click", () => map.fire("hit", { tile }));
}

export const showHits = drawing((tiles) => tiles.slice(0, PINNED_HITS).map(pin));
export const showCorrected = drawing((tiles) => tiles.map((tile) => outline(tile, { color: "#5fe3a1", weight: 2, dashArray: "4 5" })));
export const showChosen = drawing((tile) => (tile ? [outline(tile, { color: "#fff", weight: 3, className: "chosen" })] : []));
export const showSearched = drawing((bounds) =>
  bounds && bounds.length === 4 && bounds.every(Number.isFinite)
    ? [L.rectangle(boxOf(bounds), { color: "#fff", weight: 1, dashArray: "6 6", fill: false, interactive: false })]
    : [],
);
