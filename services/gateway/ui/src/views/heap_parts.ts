/** What the view of one heap profile and that of two share. */

import type { Frame, View } from "protos/heap";
import { h } from "../lib/dom";
import { type Page, hrefWith } from "../lib/route";
import { choice, tabs } from "../widgets/parts";

const MEASURES = { peak: "Peak", retained: "Retained", allocated: "Allocated" };
export type Measure = keyof typeof MEASURES;

export function measureIn(page: Page): Measure {
  const measure = page.settings.get("measure");
  return measure === "retained" || measure === "allocated" ? measure : "peak";
}

export function isOfMappings(page: Page): boolean {
  return page.settings.get("of") === "mappings";
}

export function viewIn(page: Page): { [Name in keyof View as `view.${Name}`]?: string } {
  return {
    "view.measure": measureIn(page),
    "view.pid": page.settings.get("pid") ?? undefined,
    "view.program": page.settings.get("program") ?? undefined,
    "view.command_id": page.settings.get("command") ?? undefined,
  };
}

export function measureTabs(page: Page): HTMLElement {
  const kinds: [string, string][] = [
    ["", "Heap"],
    ["mappings", "Anonymous mappings"],
  ];
  const measures = tabs(
    MEASURES[measureIn(page)],
    Object.entries(MEASURES).map(([measure, name]) => [name, hrefWith(page, { measure })]),
  );
  // The search may have changed since the links were made.
  measures.querySelectorAll("a").forEach((link, i) => {
    link.onclick = () => void (link.href = hrefWith(page, { measure: Object.keys(MEASURES)[i] }));
  });
  return h(
    "div",
    "row spread",
    measures,
    choice("Memory", kinds, page.settings.get("of") ?? "", (of) => {
      location.hash = hrefWith(page, { of });
    }),
  );
}

/** The outermost first. */
export function namesOf(frames: Frame[]): string[] {
  return frames.map((frame) => frame.function).reverse();
}
