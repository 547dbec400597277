// Messages, by topic. Each stays until its own topic has something else to say.

import { $, element, number } from "./dom.js";

const MOST_NAMES = 100;
const messages = new Map();

export function say(topic, ...lines) {
  messages.set(topic, lines.filter(Boolean));
  const all = [...new Set([...messages.values()].flat())];
  // Written again, they would be read out again.
  if (all.join("") !== $("#note").textContent) $("#note").replaceChildren(...all.map((line) => element("p", line)));
}

// Does `work`, and shows its error if it has one.
export async function attempt(topic, work) {
  try {
    await work();
    say(topic);
  } catch (error) {
    if (error.name !== "AbortError") say(topic, error.message);
  }
}

export function listed(names) {
  const more = names.length > MOST_NAMES ? ` and ${number(names.length - MOST_NAMES)} more` : "";
  return names.slice(0, MOST_NAMES).join(", ") + more;
}
