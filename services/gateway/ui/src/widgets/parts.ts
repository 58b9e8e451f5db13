/** The small pieces that every view is made of. */

import { type Child, fill, h } from "../lib/dom";

export function heading(title: string, detail?: Child, ...actions: Child[]): HTMLElement {
  document.title = `${title} · Kiln`;
  return h(
    "header",
    "heading",
    h("div", "", h("h1", { title }, title), h("p", "muted", detail)),
    h("div", "row", actions),
  );
}

export function card(title: string, ...content: Child[]): HTMLElement {
  return h("section", { class: "card", "aria-label": title }, h("h2", "", title), content);
}

export function columns(...cards: Child[]): HTMLElement {
  return h("div", "columns", cards);
}

export type Figure = [name: string, value: string, detail?: string];

export function figures(...all: Figure[]): HTMLElement {
  const figure = ([name, value, detail]: Figure) =>
    h(
      "div",
      { class: "figure", "data-figure": name },
      h("span", "muted", name),
      h("strong", "", value),
      h("small", "muted", detail),
    );
  return h("div", "figures", all.map(figure));
}

/** A fact with no value is left out. */
export function facts(...all: [string, Child][]): HTMLElement {
  const pairs = all.filter(([, value]) => value);
  return h(
    "dl",
    "facts",
    pairs.map(([name, value]) => [h("dt", "", name), h("dd", "", value)]),
  );
}

export function empty(message: string, command?: string): HTMLElement {
  return h("div", "empty", h("p", "", message), command && h("code", "", command));
}

export function notice(message: string): HTMLElement {
  return h("p", { class: "notice", role: "alert" }, message);
}

export function swatch(color: string): HTMLElement {
  const element = h("i", "swatch");
  element.style.background = `var(--${color})`;
  return element;
}

export function badge(text: string, color: string): HTMLElement {
  return h("span", "badge", swatch(color), text);
}

export function link(href: string, ...content: Child[]): HTMLElement {
  return h("a", { href }, content);
}

export function button(text: string, click: () => void, label?: string): HTMLButtonElement {
  return h("button", { type: "button", click, "aria-label": label, title: label }, text);
}

export function tabs(current: string, all: [name: string, href: string][]): HTMLElement {
  const tab = ([name, href]: [string, string]) =>
    h("a", { href, "aria-current": name === current && "page" }, name);
  return h("nav", "tabs", all.map(tab));
}

export function choice(
  label: string,
  options: [value: string, text: string][],
  current: string,
  change: (value: string) => void,
): HTMLElement {
  const select = h(
    "select",
    { "aria-label": label, change: () => change(select.value) },
    options.map(([value, text]) => h("option", { value, selected: value === current }, text)),
  );
  return select;
}

export function search(label: string, value: string, change: (text: string) => void): HTMLElement {
  const attributes = { type: "search", placeholder: label, "aria-label": label, value };
  const input = h("input", { ...attributes, input: () => change(input.value) });
  return input;
}

export function downloads(all: [name: string, href: string][]): HTMLElement {
  const items = all.map(([name, href]) => h("a", { href, download: true }, name));
  return h("details", "menu", h("summary", "", "Download"), h("div", "", items));
}

/** One bar, of which each part takes its share of `whole`. */
export function meter(whole: number, ...parts: [value: number, color: string][]): HTMLElement {
  const piece = ([value, color]: [number, string]) => {
    const element = swatch(color);
    element.style.width = `${whole ? (100 * value) / whole : 0}%`;
    return element;
  };
  return h("div", "meter", parts.map(piece));
}

/** Shows the content when it is there, and an error in its place. */
export function later(signal: AbortSignal, content: Promise<Child>): HTMLElement {
  const element = h("div", { class: "stack", "aria-busy": "true" }, h("p", "muted", "Loading…"));
  void content
    .catch((error: Error) => notice(error.message))
    .then((child) => {
      if (!signal.aborted) fill(element, child);
      element.removeAttribute("aria-busy");
    });
  return element;
}
