// The page's address holds all that it shows, so a reload, Back and a shared link all work.
//
//   q, class, tag   what is searched for        bbox, date   where and when
//   like, unlike    tiles marked right, wrong   heat         colour the hits by score
//   tile            the tile on the card        top          a scene lifted over the others
//   at              latitude, longitude, zoom

export const WANTED = ["q", "class", "tag", "like"];
export const QUERY = [...WANTED, "unlike", "bbox", "date"];

const current = () => new URLSearchParams(location.search);
export const get = (key) => current().get(key);
export const getAll = (key) => current().getAll(key);
export const isSearch = () => WANTED.some(get);

// Some of its parameters, and `extras`, for a request.
export const pick = (keys, extras = {}) =>
  new URLSearchParams([...keys.flatMap((key) => getAll(key).map((value) => [key, value])), ...Object.entries(extras)]);

let listener; // Told whether the change is a step.
export const onChange = (callback) => (listener = callback);

function write(method, changes) {
  const next = current();
  for (const [key, values] of Object.entries(changes)) {
    next.delete(key);
    for (const value of [values].flat().filter(Boolean)) next.append(key, value);
  }
  if (String(next) !== String(current())) history[method](null, "", `?${next}`.replaceAll("%2C", ","));
  listener(method === "pushState");
}

// Each value is a text, a list, or null to remove it. `go` is a step for Back; `adjust` is not.
export const go = (changes) => write("pushState", changes);
export const adjust = (changes) => write("replaceState", changes);

export const search = (wanted) =>
  go({ q: null, class: null, tag: null, like: null, unlike: null, tile: null, top: null, ...wanted });
