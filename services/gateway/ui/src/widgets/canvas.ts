/** What the timeline and the flame graph share: a surface that scrolls, labelled boxes and a tip. */

import { fill, h } from "../lib/dom";
import { color } from "../lib/theme";

export const ROW_HEIGHT = 20;
const CHARACTER_WIDTH = 6.7;

/** The canvas is only as large as what is in sight, however tall the picture is. */
export class Surface {
  readonly canvas: HTMLCanvasElement;
  readonly element: HTMLElement;
  /** Says what the keyboard has chosen. */
  readonly status = h("span", { class: "muted clipped", "aria-live": "polite" });
  private readonly picture: HTMLElement;
  private readonly tip = h("div", { class: "tip", hidden: true });

  constructor(label: string, redraw: () => void) {
    this.canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": label });
    this.picture = h("div", "", this.canvas);
    this.element = h("div", { class: "surface", scroll: redraw }, this.picture, this.tip);
    this.canvas.addEventListener("pointerleave", () => (this.tip.hidden = true));
  }

  get width(): number {
    return this.element.clientWidth;
  }

  get top(): number {
    return this.element.scrollTop;
  }

  get bottom(): number {
    return this.top + this.element.clientHeight;
  }

  /** A cleared context, whose coordinates are those of the whole picture. */
  begin(height: number): CanvasRenderingContext2D {
    this.picture.style.height = `${height}px`;
    const visible = this.element.clientHeight;
    this.canvas.style.height = `${visible}px`;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = visible * devicePixelRatio;
    const context = this.canvas.getContext("2d") as CanvasRenderingContext2D;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(0, -this.top);
    context.font = `11px ${color("monospace")}`;
    context.textBaseline = "middle";
    return context;
  }

  reveal(y: number): void {
    if (y < this.top + ROW_HEIGHT) this.element.scrollTop = y - 2 * ROW_HEIGHT;
    else if (y + ROW_HEIGHT > this.bottom) this.element.scrollTop += y + ROW_HEIGHT - this.bottom;
  }

  showTip(event: MouseEvent, lines: string[] | undefined): void {
    this.tip.hidden = !lines;
    if (!lines) return;
    fill(
      this.tip,
      lines.filter(Boolean).map((line, i) => h(i ? "span" : "strong", "", line)),
    );
    const below = event.clientY + 16 + this.tip.offsetHeight < innerHeight;
    this.tip.style.left = `${Math.min(event.clientX + 12, innerWidth - this.tip.offsetWidth - 20)}px`;
    this.tip.style.top = `${event.clientY + (below ? 16 : -this.tip.offsetHeight - 8)}px`;
  }

  /** `actions` is by the key's name. */
  onKeys(actions: Record<string, () => void>): void {
    this.canvas.addEventListener("keydown", (event) => {
      const action = actions[(event.shiftKey && event.key.length > 1 ? "Shift+" : "") + event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    });
  }
}

export function clipped(text: string, width: number): string {
  const room = Math.floor(width / CHARACTER_WIDTH);
  return text.length <= room ? text : room < 3 ? "" : `${text.slice(0, room - 1)}…`;
}

export interface Box {
  x: number;
  y: number;
  width: number;
}

export function drawBox(
  context: CanvasRenderingContext2D,
  { x, y, width }: Box,
  fillColor: string,
  text: string,
): void {
  context.fillStyle = color(fillColor);
  context.fillRect(x, y, width > 3 ? width - 1 : Math.max(width, 1), ROW_HEIGHT - 1);
  if (width < 28) return;
  context.fillStyle = color("ink");
  context.fillText(clipped(text, width - 8), x + 4, y + ROW_HEIGHT / 2);
}

export function outline(context: CanvasRenderingContext2D, box: Box, strokeColor: string): void {
  context.strokeStyle = color(strokeColor);
  context.lineWidth = 2;
  context.strokeRect(box.x + 1, box.y + 1, Math.max(box.width - 3, 1), ROW_HEIGHT - 3);
}
