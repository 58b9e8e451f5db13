import { type Camera, Vector3 } from "three";
import { h } from "../lib/dom";
import type { Layout } from "./layout";
import type { Frame } from "./replay";

interface Caption {
  text: string;
  kind: "module" | "file" | "function";
  at: Vector3;
}

const MAX_CAPTIONS = 60;
const MAX_FUNCTIONS = 7;
const MAX_CHARACTERS = 32;

/** Names over the map, as text of the page. Of two that would overlap, the lesser is left out. */
export class Captions {
  readonly element = h("div", "captions");
  private readonly places: Caption[];

  constructor(private readonly layout: Layout) {
    this.places = layout.grounds
      .filter(({ name }) => name)
      .sort((a, b) => +b.isModule - +a.isModule || b.width * b.depth - a.width * a.depth)
      .map(({ name, isModule, x, z, width, depth }) => ({
        text: name.split("/").at(-1) ?? "",
        kind: isModule ? "module" : "file",
        at: new Vector3(x + (isModule ? 0 : width / 2), 0, z + depth),
      }));
  }

  /** The selected function, and then the hottest. */
  private functions(frame: Frame | undefined, selected: number | undefined): Caption[] {
    const rank = (index: number) => (index === selected ? Infinity : (frame?.heat[index] ?? 0));
    return this.layout.buildings
      .filter(({ totals }) => rank(totals.function_index) > 0)
      .sort((a, b) => rank(b.totals.function_index) - rank(a.totals.function_index))
      .slice(0, MAX_FUNCTIONS)
      .map(({ totals, x, z, height }) => ({
        text: (totals.path || totals.symbol).split("::").slice(-2).join("::"),
        kind: "function",
        at: new Vector3(x, height, z),
      }));
  }

  place(camera: Camera, frame: Frame | undefined, selected: number | undefined): void {
    const { clientWidth, clientHeight } = this.element;
    const taken: { x: number; y: number; width: number }[] = [];
    const spans = [];
    for (const { text, kind, at } of [...this.functions(frame, selected), ...this.places]) {
      const point = at.clone().project(camera);
      if (Math.max(Math.abs(point.x), Math.abs(point.y), Math.abs(point.z)) > 1) continue;
      const shown = text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS - 1)}…` : text;
      const x = ((point.x + 1) * clientWidth) / 2;
      const y = ((1 - point.y) * clientHeight) / 2 - (kind === "function" ? 14 : 0);
      const width = 7 * shown.length + 12;
      if (taken.some((o) => Math.abs(o.x - x) < (o.width + width) / 2 && Math.abs(o.y - y) < 19))
        continue;
      const span = h("span", kind, shown);
      span.style.left = `${x}px`;
      span.style.top = `${y}px`;
      spans.push(span);
      if (taken.push({ x, y, width }) === MAX_CAPTIONS) break;
    }
    this.element.replaceChildren(...spans);
  }
}
