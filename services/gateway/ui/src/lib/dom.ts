/**
 * The UI has no framework. One function makes all elements from nodes and strings, and it cannot
 * write markup, so no text is ever read as markup.
 */

export type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | undefined | ((event: Event) => void)>;

function nodesOf(children: Child[]): (Node | string)[] {
  return children.flatMap((child) => (Array.isArray(child) ? nodesOf(child) : child || []));
}

/** An attribute that is a function listens to the event of its name. */
export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attributes: Attributes | string = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  const named = typeof attributes === "string" ? { class: attributes || undefined } : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

export function fill(element: Element, ...children: Child[]): void {
  element.replaceChildren(...nodesOf(children));
}

/** Calls `redraw` once the element has a size, and when that or the theme changes. */
export function onLookChange(element: Element, signal: AbortSignal, redraw: () => void): void {
  const observer = new ResizeObserver(() =>
    requestAnimationFrame(() => signal.aborted || redraw()),
  );
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
  addEventListener("themechange", redraw, { signal });
}

/** For a part that is replaced again and again: each call ends the work of the one before. */
export function successor(parent: AbortSignal): () => AbortSignal {
  let current: AbortController | undefined;
  parent.addEventListener("abort", () => current?.abort());
  return () => {
    current?.abort();
    current = new AbortController();
    if (parent.aborted) current.abort();
    return current.signal;
  };
}
