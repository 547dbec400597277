// The page. Controls only change the address, and `update` shows whatever the address asks for.

import * as address from "./address.js";
import { ask, download, poll, whenChanged } from "./api.js";
import * as card from "./card.js";
import * as corrections from "./corrections.js";
import { $ } from "./dom.js";
import * as header from "./header.js";
import * as legend from "./legend.js";
import * as map from "./map.js";
import { attempt, listed, say } from "./notices.js";
import * as places from "./places.js";
import * as results from "./results.js";
import { context } from "./tile.js";

const SLOW = {
  q: " The first search by words downloads a text encoder, which needs the network.",
  like: " The first search by example in a large layer builds an index.",
};

let version = null; // Of the layer. Null while it cannot be opened.
let isPlaced = false; // Whether the map has had its first view. No square is fetched before.
let mayMove = false; // Whether the user's last act was one that the map may answer by moving.
let imagery = null; // The version of the scenes' files.
let subject; // What the listed hits are hits of, apart from marks and the view.
let lit = null; // The parameters of the search whose hits are listed.

const asked = (keys) => version && address.pick(keys, { v: version });

const updateTile = () => attempt("tile", () => showTile(address.get("tile") && asked(["tile", "date", "top"])));

async function update() {
  for (const part of [header, results, places]) part.showAddress();
  map.showSearched(address.isSearch() && address.get("bbox")?.split(",").map(Number));
  showSquares();
  await Promise.all([
    attempt("layer", () => showLayer(asked(["date"]))),
    attempt("search", () => showSearch(address.isSearch() && asked(address.QUERY))),
    updateTile(),
    attempt("corrections", () => showCorrections(asked([]))),
  ]);
}

const showLayer = whenChanged(async (parameters, signal) => {
  if (!parameters) return;
  const layer = await ask("api/layer", parameters, { signal }).catch((error) => {
    if (!signal.aborted) header.showFailure();
    throw error;
  });
  context.colours = layer.colours;
  for (const part of [header, legend, places, corrections]) part.showLayer(layer);
  isPlaced ||= map.restore(layer.bounds);
  showSquares();
  showTiles();
});

const showSearch = whenChanged(async (parameters, signal) => {
  const before = subject;
  subject = parameters && (String(address.pick(["q", "class", "tag"])) || address.get("like")) + address.get("date");
  const isNew = subject !== before;
  $("#results").ariaBusy = Boolean(parameters);
  if (isNew) clearHits(parameters ? "Searching…" : "No results");
  if (!parameters) return;
  try {
    if (isNew) await findVersion();
    let answer;
    while ((answer = await ask("api/search", parameters, { signal })).waiting) {
      say("note", `Still searching.${SLOW[Object.keys(SLOW).find((key) => parameters.has(key))] ?? ""}`);
    }
    showHits(answer, parameters);
  } catch (error) {
    if (!signal.aborted) clearHits("No results");
    throw error;
  } finally {
    if (!signal.aborted) $("#results").ariaBusy = false;
  }
});

const showTile = whenChanged(async (parameters, signal) => {
  // While the server is away the card stays, with any correction that is being typed.
  if (card.tile?.tile_id !== address.get("tile")) showCard(null);
  if (!parameters) return;
  const tile = await ask("api/tile", parameters, { signal });
  showCard(tile);
  if (tile.lift) address.adjust({ top: tile.lift });
});

const showCorrections = whenChanged(async (parameters, signal) => parameters && corrections.load(parameters, { signal }));

function showHits(answer, parameters) {
  lit = parameters;
  say("note", answer.note);
  results.show(answer, parameters);
  map.showHits(answer.hits);
  if (mayMove && !address.get("bbox") && !address.get("tile")) map.fitUnlessSeen(answer.hits);
  mayMove = false;
  showSquares();
}

function clearHits(heading) {
  lit = null;
  say("note");
  say("search");
  results.showInstead(heading);
  map.showHits([]);
  showSquares();
}

function showCard(tile) {
  card.show(tile);
  map.showChosen(tile);
}

function showTiles() {
  card.show(card.tile);
  results.redraw();
}

// Of the overlay that is on the map, which a click must ask about too.
const overlaid = () => new URLSearchParams(`${lit ?? asked(["date"])}&${address.pick(lit ? ["top", "heat"] : ["top"])}`);

function showSquares() {
  if (!isPlaced) return;
  map.showImagery(address.pick(["date", "top"], { i: context.imagery }));
  map.showOverlay(version && overlaid());
}

async function findVersion() {
  const before = version;
  let found = null;
  await attempt("version", async () => (found = await ask("api/version")));
  if (!found) header.showFailure();
  if ((version = found) !== before) await update();
}

async function checkImagery() {
  const status = await ask("api/imagery").catch(() => null); // `findVersion` says why.
  if (!status) return;
  const problems = Object.entries(status.problems);
  say("imagery", ...problems.map(([fault, names]) => `No imagery for ${listed(names)}: the file ${fault}.`));
  const before = imagery ?? status.version;
  if ((imagery = status.version) === before) return;
  context.imagery = Date.now();
  showSquares();
  showTiles();
}

async function choose(tile) {
  address.adjust({ tile });
  await updateTile();
  if (!tile || card.tile?.tile_id !== tile) return false;
  card.focus();
  return true;
}

async function chooseHit(tile) {
  if (await choose(tile.tile_id)) map.centre(tile);
}

results.onHit(chooseHit);
map.map.on("hit", ({ tile }) => chooseHit(tile));
map.map.on("click", ({ latlng }) =>
  attempt("click", async () => {
    const point = new URLSearchParams({ lon: latlng.wrap().lng, lat: latlng.lat, z: map.squareZoom() });
    if (await choose(await ask("api/click", `${overlaid()}&${point}`))) map.uncover(latlng);
  }),
);
for (const link of document.querySelectorAll("[data-file]")) {
  link.onclick = (event) => {
    event.preventDefault();
    attempt("download", () => download(link));
  };
}
address.onChange((isStep) => {
  mayMove = isStep;
  say("click");
  say("download");
  update();
});
addEventListener("popstate", () => {
  mayMove = false;
  map.restore();
  update();
});

poll(findVersion);
poll(checkImagery);
