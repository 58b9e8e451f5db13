import type { Instance, Overview } from "protos/gateway";
import { requireFields, watch } from "../api/client";
import { fill, h } from "../lib/dom";
import type { Page } from "../lib/route";
import { badge } from "../widgets/parts";

/** Hands over each overview as it comes. Returns a mark of whether they still do. */
export function follow(page: Page, take: (overview: Overview) => void): HTMLElement {
  const mark = h("span", { role: "status" }, badge("Connecting", "muted"));
  watch("gateway/WatchOverview", page.signal, (message) => {
    const text = message ? "Live" : "The gateway does not answer";
    if (mark.textContent !== text) fill(mark, badge(text, message ? "good" : "bad"));
    if (message) take(requireFields(message, "overview").overview);
    else dispatchEvent(new Event("streambroken"));
  });
  return mark;
}

export function isUp(instance: Instance): boolean {
  return instance.health === "HEALTH_UP";
}
