import { h, onLookChange } from "../lib/dom";
import { percent } from "../lib/format";
import { type Page, remember } from "../lib/route";
import { tintOf } from "../lib/theme";
import { type Box, ROW_HEIGHT, Surface, drawBox, outline } from "./canvas";
import { button, search } from "./parts";

export class FlameNode {
  /** With all below it. `change` is for a comparison. */
  value = 0;
  change = 0;
  readonly children = new Map<string, FlameNode>();

  constructor(
    readonly name = "all",
    readonly parent?: FlameNode,
  ) {}

  child(name: string): FlameNode {
    const child = this.children.get(name) ?? new FlameNode(name, this);
    this.children.set(name, child);
    return child;
  }

  /** `stack` has the outermost first. */
  add(stack: string[], value: number, change = 0): void {
    const count = (node: FlameNode) => {
      node.value += value;
      node.change += change;
      return node;
    };
    stack.reduce((node, name) => count(node.child(name)), count(this));
  }
}

function lineage(last: FlameNode): FlameNode[] {
  const nodes = [];
  for (let node: FlameNode | undefined = last; node; node = node.parent) nodes.push(node);
  return nodes.reverse();
}

/** Such as "0.2.1": each step is a place among a node's children. */
function pathOf(node: FlameNode): string {
  const place = ({ parent, name }: FlameNode) => [...(parent?.children.keys() ?? [])].indexOf(name);
  return lineage(node).slice(1).map(place).join(".");
}

function nodeAt(root: FlameNode, path: string): FlameNode {
  const steps = path.split(".").filter(Boolean);
  return steps.reduce((node, step) => [...node.children.values()][Number(step)] ?? node, root);
}

interface Placed extends Box {
  node: FlameNode;
}

export interface FlameOptions {
  format: (value: number) => string;
  color?: (node: FlameNode) => string;
  detail?: (node: FlameNode) => string;
}

const HELP = "Click or Enter to zoom · arrows to move · Esc to see all";

/** Callers above their callees, each as wide as its share. Search and zoom are in the address. */
export class Flame {
  readonly element: HTMLElement;
  private readonly surface = new Surface(`Flame graph. ${HELP}`, () => this.draw());
  private readonly matches = h("output");
  private placed: Placed[] = [];
  private focus: FlameNode;
  private cursor: FlameNode | undefined;
  private pattern = "";

  constructor(
    private readonly root: FlameNode,
    private readonly options: FlameOptions,
    private readonly page: Page,
  ) {
    this.focus = nodeAt(root, page.settings.get("zoom") ?? "");
    const text = page.settings.get("search") ?? "";
    const input = search("Search functions", text, (search) => {
      remember(page, { search });
      this.find(search);
    });
    const reset = button("Fit", () => this.zoom(root), "Show all");
    this.surface.status.textContent = HELP;
    const tools = h("div", "row tools", input, this.matches, reset, this.surface.status);
    this.element = h("div", "flame", tools, this.surface.element);
    this.listen();
    this.find(text);
    onLookChange(this.surface.element, page.signal, () => this.draw());
  }

  private isMatch(node: FlameNode): boolean {
    return node !== this.root && node.name.toLowerCase().includes(this.pattern);
  }

  /** A match below another counts once. */
  private find(text: string): void {
    this.pattern = text.toLowerCase();
    let sum = 0;
    const open = text ? [this.root] : [];
    for (let node; (node = open.pop());) {
      if (this.isMatch(node)) sum += node.value;
      else node.children.forEach((child) => open.push(child));
    }
    const found = `${this.options.format(sum)} matched (${percent(sum / this.root.value)})`;
    this.matches.textContent = text && (sum ? found : "No match");
    this.draw();
  }

  private describe(node: FlameNode): string[] {
    const share = `${this.options.format(node.value)} (${percent(node.value / this.root.value)})`;
    return [node.name, this.options.detail?.(node) ?? share];
  }

  private zoom(node: FlameNode | undefined): void {
    if (!node) return;
    this.focus = node;
    remember(this.page, { zoom: pathOf(node) });
    this.point(node);
  }

  private point(node: FlameNode | undefined): void {
    if (!node) return;
    this.cursor = node;
    this.surface.status.textContent = this.describe(node).join(" · ");
    this.draw();
    this.surface.reveal((lineage(node).length - 1) * ROW_HEIGHT);
  }

  private listen(): void {
    const at = ({ offsetX, offsetY }: MouseEvent) => {
      const top = Math.floor((offsetY + this.surface.top) / ROW_HEIGHT) * ROW_HEIGHT;
      return this.placed.find(
        ({ x, y, width }) => y === top && offsetX >= x && offsetX < x + width,
      );
    };
    const { canvas } = this.surface;
    canvas.onclick = (event) => this.zoom(at(event)?.node);
    canvas.onpointermove = (event) => {
      const node = at(event)?.node;
      canvas.style.cursor = node ? "pointer" : "";
      this.surface.showTip(event, node && this.describe(node));
    };
    const beside = (by: number) => {
      const y = this.placed.find(({ node }) => node === this.cursor)?.y;
      const row = this.placed.filter((box) => box.y === y);
      return row[row.findIndex(({ node }) => node === this.cursor) + by]?.node;
    };
    const below = () => this.placed.find(({ node }) => node.parent === (this.cursor ?? this.root));
    this.surface.onKeys({
      ArrowUp: () => this.point(this.cursor?.parent),
      ArrowDown: () => this.point(below()?.node),
      ArrowLeft: () => this.point(beside(-1)),
      ArrowRight: () => this.point(beside(1)),
      Enter: () => this.zoom(this.cursor),
      Escape: () => this.zoom(this.root),
    });
  }

  /** Row by row, and each from the left. */
  private place(): Placed[] {
    const { width } = this.surface;
    const placed = lineage(this.focus).map((node, i) => ({ node, x: 0, y: i * ROW_HEIGHT, width }));
    const scale = width / this.focus.value;
    for (let i = placed.length - 1, box; (box = placed[i]); i++) {
      let x = box.x;
      for (const node of [...box.node.children.values()].sort((a, b) => b.value - a.value)) {
        if (!(node.value * scale >= 0.5)) break;
        placed.push({ node, x, y: box.y + ROW_HEIGHT, width: node.value * scale });
        x += node.value * scale;
      }
    }
    return placed;
  }

  private colorOf(node: FlameNode): string {
    if (this.pattern) return this.isMatch(node) ? "match" : "plain";
    return this.options.color?.(node) ?? (node === this.root ? "plain" : tintOf(node.name));
  }

  private draw(): void {
    this.placed = this.place();
    const context = this.surface.begin((this.placed.at(-1)?.y ?? 0) + ROW_HEIGHT);
    const { top, bottom } = this.surface;
    for (const box of this.placed) {
      if (box.y + ROW_HEIGHT < top || box.y > bottom) continue;
      drawBox(context, box, this.colorOf(box.node), box.node.name);
      if (box.node === this.cursor) outline(context, box, "text");
    }
  }
}
