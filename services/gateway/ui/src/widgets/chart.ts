import uPlot from "uplot";
import { h, onLookChange } from "../lib/dom";
import { color } from "../lib/theme";

export interface Series {
  name: string;
  color: string;
  /** In rising order. */
  x: number[];
  y: number[];
}

export interface ChartOptions {
  label: string;
  /** Without it, x is the time of day in seconds. */
  formatX?: (value: number) => string;
  formatY: (value: number) => string;
  /** Ticks fall on powers of two, as suits bytes. */
  isBinary?: boolean;
  height: number;
}

const POWERS_OF_TWO = Array.from({ length: 50 }, (_, i) => 2 ** i);

function timeOfDay(seconds: number): string {
  return new Date(1000 * seconds).toLocaleTimeString();
}

/** Lines over time. Dragging zooms, and a double click goes back. */
export class Chart {
  readonly element: HTMLElement;
  private plot: uPlot | undefined;
  private series: Series[] = [];

  constructor(
    private readonly options: ChartOptions,
    signal: AbortSignal,
  ) {
    this.element = h("div", { class: "chart", role: "img", "aria-label": options.label });
    this.element.style.minHeight = `${options.height + 32}px`;
    onLookChange(this.element, signal, () => this.build());
    signal.addEventListener("abort", () => this.plot?.destroy());
  }

  set(series: Series[]): void {
    const names = (all: Series[]) => JSON.stringify(all.map(({ name }) => name));
    const isAlike = names(series) === names(this.series);
    this.series = series;
    if (isAlike) this.plot?.setData(this.data());
    else if (this.plot) this.build();
  }

  private data(): uPlot.AlignedData {
    return this.series.length ? uPlot.join(this.series.map(({ x, y }) => [x, y])) : [[]];
  }

  private build(): void {
    const { formatX, formatY, isBinary, height } = this.options;
    const line = { stroke: color("line"), width: 1 };
    const axis = { stroke: color("muted"), grid: line, ticks: line, font: `11px ${color("sans")}` };
    const shown = (format: (value: number) => string) => (_: uPlot, value: number | null) =>
      typeof value === "number" ? format(value) : "–";
    const lines = this.series.map((series) => ({
      label: series.name,
      stroke: color(series.color),
      fill: `${color(series.color)}22`,
      width: 2,
      spanGaps: true,
      points: { show: false },
      value: shown(formatY),
    }));
    const settings: uPlot.Options = {
      width: this.element.clientWidth,
      height,
      padding: [10, 24, 0, 0],
      scales: {
        x: formatX
          ? { time: false }
          : { range: (_, first, last) => [Math.min(first, last - 60), last] },
        y: { range: (_, __, most) => [0, 1.05 * most || 1] },
      },
      axes: [
        { ...axis, size: 30, space: 100, values: (_, all) => all.map(formatX ?? timeOfDay) },
        {
          ...axis,
          size: 70,
          values: (_, all) => all.map(formatY),
          ...(isBinary && { incrs: POWERS_OF_TWO }),
        },
      ],
      series: [{ label: "Time", value: shown(formatX ?? timeOfDay) }, ...lines],
    };
    this.plot?.destroy();
    this.plot = new uPlot(settings, this.data(), this.element);
  }
}
