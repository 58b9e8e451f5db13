import { fill, h, onLookChange, successor } from "../lib/dom";
import { duration, moment } from "../lib/format";
import { color } from "../lib/theme";
import { type Box, ROW_HEIGHT, Surface, clipped, drawBox, outline } from "./canvas";
import { button, notice } from "./parts";

export type Range = [startNs: number, endNs: number];

export interface Span {
  start: number;
  end: number;
  depth: number;
  name: string;
  color: string;
  /** The source's own number for it. */
  id: number;
  isMarked?: boolean;
}

export interface Track {
  name: string;
  spans: Span[];
}

export interface TimelineOptions {
  label: string;
  whole: Range;
  range?: Range;
  /** All of them; or what gives the same tracks for any range, at so many pixels. */
  tracks: Track[] | ((range: Range, pixels: number, signal: AbortSignal) => Promise<Track[]>);
  /** In pixels, of a span that would be thinner. */
  minWidth?: number;
  describe?: (span: Span) => string[];
  onSelect?: (span: Span) => void;
  onRange?: (range: Range | undefined) => void;
}

const AXIS_HEIGHT = 24;
const TRACK_GAP = 5;
/** Of one track among several, until all rows are asked for: a recursion would hide the others. */
const FOLDED_ROWS = 12;
const MIN_RANGE_NS = 20;
const MIN_LOAD_INTERVAL_MS = 100;
const HELP =
  "Drag or ←→ to move · Ctrl+wheel or + − to zoom · double-click to fit · n and p to step";

export class Timeline {
  readonly element: HTMLElement;
  private readonly surface: Surface;
  private readonly problem = h("div");
  private readonly nextSignal: () => AbortSignal;
  private tracks: Track[] = [];
  /** Of each track, the most rows that it has had, so that none jumps in a zoom. */
  private readonly rows: number[] = [];
  private isFolded = true;
  private readonly folder = button("All rows", () => this.toggleFold());
  private range: Range;
  private selected: Span | undefined;
  private loadedWidth = 0;
  private askedAt = 0;
  private timer: number | undefined;
  private frame: number | undefined;

  constructor(
    private readonly options: TimelineOptions,
    signal: AbortSignal,
  ) {
    this.nextSignal = successor(signal);
    this.range = this.bounded(options.range ?? options.whole);
    this.surface = new Surface(`${options.label}. ${HELP}`, () => this.draw());
    this.surface.status.textContent = HELP;
    const tools = h(
      "div",
      "row tools",
      button("+", () => this.zoom(0.5), "Zoom in"),
      button("−", () => this.zoom(2), "Zoom out"),
      button("Fit", () => this.show(options.whole), "Show all"),
      this.folder,
      this.surface.status,
    );
    this.folder.hidden = true;
    this.element = h("div", "timeline", tools, this.problem, this.surface.element);
    if (Array.isArray(options.tracks)) this.take(options.tracks);
    this.listen();
    onLookChange(this.surface.element, signal, () => {
      this.draw();
      if (this.loadedWidth !== this.surface.width) void this.load();
    });
  }

  show(range: Range): void {
    if (this.bounded(range).join() === this.range.join()) return;
    this.range = this.bounded(range);
    const isWhole = this.length >= this.options.whole[1] - this.options.whole[0];
    this.options.onRange?.(isWhole ? undefined : this.range);
    // What is there is stretched for the next frame, and replaced when the answer comes.
    this.frame ??= requestAnimationFrame(() => this.draw());
    clearTimeout(this.timer);
    const pause = this.askedAt + MIN_LOAD_INTERVAL_MS - performance.now();
    this.timer = setTimeout(() => void this.load(), pause);
  }

  select(span: Span | undefined): void {
    this.selected = span;
    this.draw();
    if (!span) return;
    this.surface.status.textContent = this.describe(span).filter(Boolean).join(" · ");
    this.options.onSelect?.(span);
  }

  private toggleFold(): void {
    this.isFolded = !this.isFolded;
    this.folder.textContent = this.isFolded ? "All rows" : "Fewer rows";
    this.draw();
  }

  private get maxRows(): number {
    return this.isFolded && this.tracks.length > 1 ? FOLDED_ROWS : Infinity;
  }

  private get length(): number {
    return this.range[1] - this.range[0];
  }

  private get gutter(): number {
    const longest = this.tracks.reduce((most, { name }) => Math.max(most, name.length), 6);
    return Math.min(7 * longest + 14, 170, this.surface.width / 4);
  }

  private get pixelsPerNs(): number {
    return (this.surface.width - this.gutter) / this.length;
  }

  private timeAt(x: number): number {
    return this.range[0] + (x - this.gutter) / this.pixelsPerNs;
  }

  private bounded([start, end]: Range): Range {
    const [first, last] = this.options.whole;
    const length = Math.round(Math.max(Math.min(end - start, last - first), MIN_RANGE_NS));
    const from = Math.round(Math.max(first, Math.min(start, last - length)));
    return [from, from + length];
  }

  private zoom(factor: number, about = this.range[0] + this.length / 2): void {
    const bounded = Math.max(factor, MIN_RANGE_NS / this.length);
    const [start, end] = this.range;
    this.show([about - (about - start) * bounded, about + (end - about) * bounded]);
  }

  private move(ns: number): void {
    this.show([this.range[0] + ns, this.range[1] + ns]);
  }

  private fit(span: Span | undefined): void {
    const margin = span ? (span.end - span.start) / 20 : 0;
    if (span) this.show([span.start - margin, span.end + margin]);
  }

  private step(by: number): void {
    const [start, end] = this.range;
    const spans = this.tracks.flatMap((track) =>
      track.spans
        .filter((span) => span.end >= start && span.start <= end && span.depth < this.maxRows)
        .sort((a, b) => a.start - b.start || a.depth - b.depth),
    );
    const index = this.selected ? spans.indexOf(this.selected) : -1;
    const span = spans.at(index < 0 ? Math.min(by, 0) : (index + by) % spans.length);
    this.eachTrack((track, y) => {
      if (span && track.spans.includes(span)) this.surface.reveal(y + span.depth * ROW_HEIGHT);
    });
    this.select(span);
  }

  private describe(span: Span): string[] {
    return this.options.describe?.(span) ?? [span.name, duration(span.end - span.start)];
  }

  private listen(): void {
    const { canvas } = this.surface;
    let dragged = 0;
    canvas.onpointerdown = (event) => {
      dragged = 0;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const span = event.buttons ? undefined : this.spanAt(event);
      this.surface.showTip(event, span && this.describe(span));
      canvas.style.cursor = span ? "pointer" : "grab";
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      dragged += Math.abs(event.movementX);
      this.move(-event.movementX / this.pixelsPerNs);
    };
    canvas.onclick = (event) => dragged < 4 && this.select(this.spanAt(event));
    canvas.ondblclick = (event) => this.fit(this.spanAt(event));
    const wheel = (event: WheelEvent) => {
      if (event.ctrlKey || event.metaKey)
        this.zoom(1.005 ** event.deltaY, this.timeAt(event.offsetX));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
        this.move(event.deltaX / this.pixelsPerNs);
      else return;
      event.preventDefault();
    };
    canvas.addEventListener("wheel", wheel, { passive: false });
    this.surface.onKeys({
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      "0": () => this.show(this.options.whole),
      ArrowLeft: () => this.move(-this.length / 5),
      ArrowRight: () => this.move(this.length / 5),
      n: () => this.step(1),
      p: () => this.step(-1),
      Enter: () => this.fit(this.selected),
    });
  }

  private take(tracks: Track[]): void {
    const { selected } = this;
    const track = this.tracks.findIndex(({ spans }) => selected && spans.includes(selected));
    // The same call comes anew at each zoom, with other edges.
    if (selected && track >= 0)
      this.selected = tracks[track]?.spans.find(
        ({ id, depth, start, end }) =>
          id === selected.id &&
          depth === selected.depth &&
          start < selected.end &&
          end > selected.start,
      );
    this.tracks = tracks;
    tracks.forEach(({ spans }, i) => {
      this.rows[i] = spans.reduce(
        (most, { depth }) => Math.max(most, depth + 1),
        this.rows[i] ?? 1,
      );
    });
    this.folder.hidden = tracks.length < 2 || this.rows.every((rows) => rows <= FOLDED_ROWS);
  }

  private async load(): Promise<void> {
    const { tracks } = this.options;
    const range = this.range;
    this.loadedWidth = this.surface.width;
    if (!Array.isArray(tracks)) {
      const signal = this.nextSignal();
      this.askedAt = performance.now();
      const pixels = Math.max(1, Math.round(this.surface.width - this.gutter));
      try {
        this.take(await tracks(range, pixels, signal));
        fill(this.problem);
      } catch (error) {
        if (!signal.aborted) fill(this.problem, notice((error as Error).message));
        return;
      }
    }
    this.draw();
    this.element.dataset.range = range.join("-");
  }

  /** Returns the height of them all. */
  private eachTrack(
    visit: (track: Track, y: number, height: number, hiddenRows: number) => void,
  ): number {
    return this.tracks.reduce((y, track, i) => {
      const rows = Math.min(this.rows[i] ?? 1, this.maxRows);
      const height = rows * ROW_HEIGHT + TRACK_GAP;
      visit(track, y, height, (this.rows[i] ?? 1) - rows);
      return y + height;
    }, AXIS_HEIGHT + TRACK_GAP);
  }

  private spanAt({ offsetX, offsetY }: MouseEvent): Span | undefined {
    if (offsetX < this.gutter || offsetY < AXIS_HEIGHT) return undefined;
    const time = this.timeAt(offsetX);
    let found: Span | undefined;
    let nearest = 2 / this.pixelsPerNs;
    this.eachTrack((track, y, height) => {
      const within = offsetY + this.surface.top - y;
      if (within < 0 || within >= height) return;
      for (const span of track.spans) {
        const end = Math.max(
          span.end,
          span.start + (this.options.minWidth ?? 0) / this.pixelsPerNs,
        );
        const distance = Math.max(span.start - time, time - end, 0);
        if (span.depth === Math.floor(within / ROW_HEIGHT) && distance <= nearest)
          [found, nearest] = [span, distance];
      }
    });
    return found;
  }

  private draw(): void {
    cancelAnimationFrame(this.frame ?? 0);
    this.frame = undefined;
    const context = this.surface.begin(this.eachTrack(() => {}));
    const { top, bottom, width } = this.surface;
    const { gutter, pixelsPerNs, maxRows } = this;
    const [start, end] = this.range;
    if (width <= gutter) return;
    this.drawTicks((x) => context.fillRect(x, top, 1, bottom - top), context, "line");
    this.eachTrack((track, y, height, hiddenRows) => {
      if (y > bottom || y + height < top) return;
      context.fillStyle = color("line");
      context.fillRect(0, y + height - 3, width, 1);
      context.fillStyle = color("muted");
      context.fillText(clipped(track.name, gutter - 10), 6, y + ROW_HEIGHT / 2);
      if (hiddenRows) context.fillText(`+${hiddenRows} rows`, 6, y + height - ROW_HEIGHT / 2 - 3);
      for (const span of track.spans) {
        const row = y + span.depth * ROW_HEIGHT;
        if (span.end < start || span.start > end || span.depth >= maxRows) continue;
        if (row > bottom || row + ROW_HEIGHT < top) continue;
        const x = gutter + (Math.max(span.start, start) - start) * pixelsPerNs;
        const right = gutter + (Math.min(span.end, end) - start) * pixelsPerNs;
        const least = this.options.minWidth ?? 0;
        const box: Box = { x, y: row, width: Math.max(right - x, least) };
        drawBox(context, box, span.color, span.name);
        if (span.isMarked) outline(context, box, "critical");
        if (span === this.selected) outline(context, box, "text");
      }
    });
    context.fillStyle = color("raised");
    context.fillRect(0, top, width, AXIS_HEIGHT);
    this.drawTicks((x, text) => context.fillText(text, x + 3, top + 12), context, "muted");
  }

  private drawTicks(
    draw: (x: number, text: string) => void,
    context: CanvasRenderingContext2D,
    fillColor: string,
  ): void {
    const least = Math.max(110 / this.pixelsPerNs, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    const [start, end] = this.range;
    context.fillStyle = color(fillColor);
    for (let time = Math.ceil(start / step) * step; time < end; time += step)
      draw(Math.round(this.gutter + (time - start) * this.pixelsPerNs), moment(time, step));
  }
}
