// Getting to a scene: by its name, or by the mark that stands for scenes too small to see.

import * as address from "./address.js";
import { $, counted, element } from "./dom.js";
import { boxOf, drawing, fit, map } from "./map.js";
import { listed, say } from "./notices.js";

const LEAST_SEEN = 24 ** 2; // Square pixels.
const RING = L.point(24, 24); // The room that a mark needs, in pixels.
const LABEL = L.point(160, 24);
let places = []; // From the bottom up.

export function showLayer(layer) {
  places = layer.places;
  const names = places.map(({ name }) => name).sort(new Intl.Collator("en", { numeric: true }).compare);
  $("#places").replaceChildren(...names.map((name) => new Option(name)));
  $("#finder").hidden = places.length < 2;
  $("#whole").onclick = () => layer.bounds && fit(boxOf(layer.bounds));
  showMarks();
  showAddress();
}

export function showAddress() {
  const lifted = places.find(({ id }) => id === address.get("top"));
  $("#lifted").hidden = !lifted;
  $("#lifted").textContent = `On top: ${lifted?.name}`;
}

const around = (group) => group.reduce((box, place) => box.extend(boxOf(place.bounds)), boxOf(group[0].bounds));

function goTo(group) {
  const inside = around(group).pad(-0.05);
  const isCovered = group.length === 1 && places.slice(places.indexOf(group[0]) + 1).some(({ bounds }) => inside.overlaps(boxOf(bounds)));
  address.go({ at: null, tile: null, top: isCovered && group[0].id });
  fit(around(group));
}

const isNear = (one, other, reach) => reach.contains(one.point.subtract(other.point));

// The scenes in view, gathered where they are close on the screen. The largest group is first.
function groupsInView() {
  const groups = [];
  for (const place of places) {
    const box = boxOf(place.bounds);
    if (!map.getBounds().intersects(box)) continue;
    const size = map.project(box.getSouthEast()).subtract(map.project(box.getNorthWest()));
    const own = { point: map.project(box.getCenter()), members: [], area: 0 };
    const group = groups.find((each) => isNear(each, own, RING)) ?? own;
    if (group === own) groups.push(own);
    group.members.push(place);
    group.area += size.x * size.y;
  }
  return groups.sort((one, other) => other.members.length - one.members.length);
}

const showMarks = drawing(() => {
  const groups = groupsInView();
  const seen = groups.filter(({ area }) => area >= LEAST_SEEN);
  const labels = [];
  // Below the ring, or else above it. With no room for it, a label shows only under the pointer.
  const sideFor = (group) => {
    for (const [side, down] of [["below", 22], ["above", -22]]) {
      const own = { point: group.point.add([0, down]) };
      if (labels.some((other) => isNear(own, other, LABEL))) continue;
      labels.push(own);
      return side;
    }
    return "crowded";
  };
  return groups
    .filter((group) => !seen.some((other) => isNear(group, other, RING.multiplyBy(2))))
    .map((group) => {
      const names = group.members.map(({ name }) => name);
      const html = element("button", label(names), { title: listed(names) });
      const icon = L.divIcon({ className: `mark ${sideFor(group)}`, html, iconSize: [0, 0] });
      const options = { icon, keyboard: false, riseOnHover: true };
      return L.marker(map.unproject(group.point), options).on("click", () => goTo(group.members));
    });
});

// Several scenes go by the whole words that begin all their names, if there are any.
function label(names) {
  if (names.length === 1) return names[0];
  const starts = [...names[0].matchAll(/[-_ ./]/g)].map(({ index }) => names[0].slice(0, index + 1));
  const shared = starts.findLast((start) => names.every((name) => name.startsWith(start)));
  return shared ? `${shared.slice(0, -1)} (${names.length})` : counted(names.length, "scene");
}

// The box is emptied, so that it never names a scene that the map has left.
$("#finder").onsubmit = (event) => {
  event.preventDefault();
  const typed = $("#place").value.trim();
  if (!typed) return;
  const exact = places.filter(({ name }) => name === typed);
  const found = exact.length ? exact : places.filter(({ name }) => name.toLowerCase().includes(typed.toLowerCase()));
  if (!found.length) return say("place", `No scene${address.get("date") ? " of this date" : ""} has “${typed}” in its name.`);
  say("place");
  $("#place").value = "";
  goTo(found);
};
$("#place").oninput = ({ inputType = "insertReplacementText" }) => {
  say("place");
  if (inputType === "insertReplacementText") $("#finder").requestSubmit(); // A suggestion was picked.
};
$("#lifted").onclick = () => address.adjust({ top: null, tile: null });
