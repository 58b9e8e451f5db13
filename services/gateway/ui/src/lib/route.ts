/** A view's address is `#/PART/PART?NAME=VALUE`, and holds all that it takes to show it again. */

type Settings = Record<string, string | number | undefined>;

export interface Page {
  root: HTMLElement;
  parts: string[];
  settings: URLSearchParams;
  /** Aborted when the user goes elsewhere. */
  signal: AbortSignal;
}

function withSettings(path: string, search: URLSearchParams, changes: Settings): string {
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined || value === "") search.delete(name);
    else search.set(name, String(value));
  }
  return search.size ? `${path}?${search}` : path;
}

export function href(parts: string[], settings: Settings = {}): string {
  const path = `#/${parts.map(encodeURIComponent).join("/")}`;
  return withSettings(path, new URLSearchParams(), settings);
}

/** This page with other settings. A flame graph's zoom fits only the graph that it was made in. */
export function hrefWith(page: Page, changes: Settings): string {
  return withSettings(href(page.parts), new URLSearchParams(page.settings), {
    zoom: undefined,
    ...changes,
  });
}

let pending: number | undefined;
/** The address of what is on screen. The browser's changes a moment before `hashchange` tells. */
let shown = "";

/** Notes a change in the address, without a new entry in the history. Browsers limit their rate. */
export function remember(page: Page, changes: Settings): void {
  const address = withSettings(href(page.parts), page.settings, changes);
  clearTimeout(pending);
  pending = setTimeout(() => {
    if (page.signal.aborted || location.hash !== shown) return;
    history.replaceState(null, "", address);
    shown = location.hash;
  }, 100);
}

export function numberIn(page: Page, name: string): number | undefined {
  const value = Number(page.settings.get(name) || NaN);
  return Number.isFinite(value) && value >= 0 ? value : undefined;
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** Reads the address, for the view that is about to be shown. */
export function enterRoute(): Pick<Page, "parts" | "settings"> {
  shown = location.hash;
  const [path = "", ...search] = shown.slice(1).split("?");
  const parts = path.split("/").filter(Boolean).map(decode);
  return { parts, settings: new URLSearchParams(search.join("?")) };
}
