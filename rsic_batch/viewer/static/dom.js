// Small helpers. Whatever comes from the layer reaches the page through textContent, never as HTML.

export const $ = (selector) => document.querySelector(selector);
export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;

export const element = (name, textContent, properties) =>
  Object.assign(document.createElement(name), { textContent }, properties);

export function fill(parent, fields) {
  for (const slot of parent.querySelectorAll("[data-field]")) slot.textContent = fields[slot.dataset.field];
  return parent;
}

export const fromTemplate = (id, fields) => fill($(id).content.firstElementChild.cloneNode(true), fields);

// A list is one stop for the Tab key, and the arrow keys move within it.
export function setRows(list, rows) {
  const buttons = () => [...list.querySelectorAll("button")];
  const rove = (row) => buttons().forEach((button) => (button.tabIndex = row.contains(button) ? 0 : -1));
  const focused = buttons().indexOf(document.activeElement);
  list.replaceChildren(...rows);
  rove(rows[0]);
  for (const row of rows) {
    row.addEventListener("focusin", () => rove(row));
    row.onkeydown = (event) => {
      const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
      if (!next) return;
      event.preventDefault();
      next.querySelector("button").focus();
    };
  }
  buttons()[focused]?.focus({ preventScroll: true });
}
