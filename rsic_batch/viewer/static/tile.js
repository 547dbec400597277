// What a row of the list and the card both say of a tile.

import { element } from "./dom.js";

// The classes' colours, when the imagery last changed, and corrections by tile id.
export const context = { colours: {}, imagery: Date.now(), corrections: new Map() };

export const corrected = (tile) => ({ ...tile, ...context.corrections.get(tile.tile_id) });
export const split = (tags) => (tags ? tags.split(";") : []);

export function showThumbnail(image, tile) {
  const url = `thumbnail?${new URLSearchParams({ tile: tile.tile_id, i: context.imagery })}`;
  if (image.getAttribute("src") === url) return;
  // A new element, since the old one would keep the last tile's pixels until these came.
  const next = element("img", "", { alt: "", loading: image.loading, src: url });
  next.onerror = () => next.removeAttribute("src");
  image.replaceWith(next);
}

export function describe(parent, tile, ...extras) {
  showThumbnail(parent.querySelector("img"), tile);
  const { scene_class } = corrected(tile);
  const named = scene_class && element("span", scene_class, { className: "dotted" });
  if (named && Object.hasOwn(context.colours, scene_class)) named.style.setProperty("--colour", context.colours[scene_class]);
  const facts = [
    named,
    context.corrections.has(tile.tile_id) && element("span", "corrected", { className: "good" }),
    ...["unfamiliar", "uncertain"].map((flag) => tile[flag] && element("span", flag, { className: "warning" })),
    ...extras.map((text) => text && element("span", text)),
  ];
  parent.querySelector(".facts").replaceChildren(...facts.filter(Boolean));
}
