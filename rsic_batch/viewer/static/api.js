// Requests to the server. Each fails with a message for the user.

import { element } from "./dom.js";

async function request(url, options) {
  const response = await fetch(url, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The viewer has stopped. Start it again to go on.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  options?.signal?.throwIfAborted();
  throw new Error(body.error ?? `The viewer failed (${response.status}). Its terminal may say why.`);
}

export const ask = async (path, parameters = "", options) => (await request(`${path}?${parameters}`, options)).json();

// Not left to the link itself, which would put an error in place of the page.
export async function download(link) {
  const href = URL.createObjectURL(await (await request(link.href)).blob());
  element("a", "", { href, download: link.dataset.file }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Wraps `show(parameters, signal)`. It runs when the parameters change or it last failed, and the
// signal stops an earlier run, so that no late answer is ever shown.
export function whenChanged(show) {
  let key, controller, running;
  return (parameters) => {
    if (key === String(parameters)) return running;
    key = String(parameters);
    controller?.abort();
    const { signal } = (controller = new AbortController());
    running = show(parameters, signal);
    running.catch(() => signal.aborted || (key = undefined));
    return running;
  };
}

// Does `work` again and again while the page is in view, less often if it is slow.
export async function poll(work) {
  for (;;) {
    const start = performance.now();
    if (!document.hidden) await work();
    const pause = Math.min(Math.max(3 * (performance.now() - start), 2000), 20_000);
    await new Promise((resume) => setTimeout(resume, pause));
  }
}
