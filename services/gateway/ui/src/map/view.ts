/** The code map's part of a run's page. scene.ts draws it. */

import type { FunctionTotals } from "protos/trace";
import { get, getOrEmpty } from "../api/client";
import { type Child, fill, h, onLookChange, successor } from "../lib/dom";
import { count, counted, duration, place } from "../lib/format";
import { type Page, href, numberIn, remember } from "../lib/route";
import { color } from "../lib/theme";
import { loadScene } from "../load_scene";
import type { MapScene } from "../scene";
import { type RunContents, nameOfThread } from "../views/run_parts";
import { badge, choice, empty, facts, link, notice } from "../widgets/parts";
import { Controls } from "./controls";
import { layOut } from "./layout";
import { type Frame, Replay } from "./replay";

const MAX_BUILDINGS = 2000;
const MAX_EDGES = 1500;
const MAX_THREADS = 256;
const HELP = "Drag to turn · wheel to zoom · arrows to move · n and p to step · space to play";

function details({ run }: RunContents, totals: FunctionTotals, soFar: HTMLElement): Child {
  const timed = (ns: number) => !run.total_samples && duration(ns);
  return [
    h("h3", "code", totals.symbol),
    facts(
      ["Source", place(totals) || "unknown"],
      ["Module", totals.binary],
      ["Self time", duration(totals.self_ns)],
      ["So far", soFar],
      ["Inclusive", duration(totals.inclusive_ns)],
      run.total_samples ? ["Samples", count(totals.self_samples)] : ["Calls", count(totals.calls)],
      ["Median", timed(totals.p50_ns)],
      ["Longest", timed(totals.max_ns)],
    ),
    link(href(["runs", run.id, "flame"], { search: totals.symbol }), "Show in the flame graph"),
  ];
}

function summary({ light, pulses }: Frame): string {
  const lit = light.reduce((sum, value) => sum + Number(value > 0), 0);
  return lit ? `${counted(lit, "function")} lit, ${counted(pulses.length, "call")} on the way` : "";
}

function legend({ run }: RunContents, activity: HTMLElement): HTMLElement {
  return h(
    "div",
    "row",
    h("span", "badge", h("i", "swatch heat"), "self time so far"),
    run.total_samples
      ? [badge("calls seen in stacks", "edge"), h("span", "muted", "Samples show no entries.")]
      : [badge("entered or running", "light"), badge("call", "pulse")],
    h("span", "muted", "Height is self time."),
    run.function_count > MAX_BUILDINGS &&
      h("span", "muted", `Shown are the ${count(MAX_BUILDINGS)} longest functions.`),
    activity,
  );
}

/** A choice of threads, which hands over their replay at once and after each change. */
function threadChoice(
  page: Page,
  contents: RunContents,
  totals: FunctionTotals[],
  take: (replay: Promise<Replay>, signal: AbortSignal) => void,
): HTMLElement {
  const nextSignal = successor(page.signal);
  const all = contents.threads.map((_, index) => index);
  const choose = (thread: string) => {
    const signal = nextSignal();
    remember(page, { thread });
    take(
      Replay.load(contents, thread ? [Number(thread)] : all.slice(0, MAX_THREADS), totals, signal),
      signal,
    );
  };
  const current = String(all[numberIn(page, "thread") ?? -1] ?? "");
  const every = all.length > MAX_THREADS ? `The first ${MAX_THREADS} threads` : "All threads";
  const singles = contents.threads.map((t, i): [string, string] => [String(i), nameOfThread(t)]);
  choose(current);
  return choice("Threads", [["", every], ...singles], current, choose);
}

class MapView {
  readonly element: HTMLElement;
  private readonly controls: Controls;
  private readonly panel = h("aside", {
    class: "panel stack",
    hidden: true,
    "aria-live": "polite",
  });
  private readonly soFar = h("span", { "aria-live": "off" });
  private readonly activity = h("span", { class: "muted", "data-activity": true });
  private readonly problem = h("div", "stack");
  private replay: Replay | undefined;
  private selected: FunctionTotals | undefined;

  constructor(
    private readonly page: Page,
    private readonly contents: RunContents,
    private readonly functions: FunctionTotals[],
    private readonly scene: MapScene,
  ) {
    this.controls = new Controls(page, contents.run.duration_ns, () => this.draw());
    const stage = h("div", "stage", scene.element, this.panel);
    const threads = threadChoice(page, contents, functions, (loading, signal) => {
      const use = (replay: Replay) => {
        this.replay = replay;
        stage.ariaBusy = null;
        this.draw();
      };
      stage.ariaBusy = "true";
      loading.then(use, (error: Error) => signal.aborted || this.fail(error));
    });
    const tools = h("div", "row tools", this.controls.elements, threads);
    stage.append(h("small", "muted help", HELP));
    this.element = h("div", "stack", tools, this.problem, stage, legend(contents, this.activity));
    scene.onPick = (index) => this.select(index);
    scene.element.ariaLabel = `Code map. ${HELP}`;
    scene.element.addEventListener("keydown", (event) => this.press(event));
    onLookChange(stage, page.signal, () => scene.restyle(color));
    this.select(numberIn(page, "function"));
  }

  private fail(error: Error): void {
    if (error.name !== "AbortError") fill(this.problem, notice(error.message));
    if (error.name !== "AbortError") this.replay = undefined;
  }

  private press(event: KeyboardEvent): void {
    const byTime = this.functions.toSorted((a, b) => b.self_ns - a.self_ns);
    const at = this.selected ? byTime.indexOf(this.selected) : -1;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === " ") this.controls.playOrPause();
    else if (event.key === "n") this.select(byTime[at + 1]?.function_index);
    else if (event.key === "p") this.select(byTime[at - 1]?.function_index);
    else if (event.key === "Escape") this.select(undefined);
    else return;
    event.preventDefault();
  }

  private select(index: number | undefined): void {
    this.selected = this.functions.find(({ function_index }) => function_index === index);
    this.panel.hidden = !this.selected;
    fill(this.panel, this.selected && details(this.contents, this.selected, this.soFar));
    remember(this.page, { function: this.selected?.function_index });
    this.scene.select(this.selected?.function_index);
    this.draw();
  }

  private draw(): void {
    if (!this.replay) return;
    const { now, fadeNs } = this.controls;
    const frame = this.replay.frameAt(now, fadeNs);
    this.scene.show(frame);
    this.activity.textContent = summary(frame);
    this.soFar.textContent = duration(frame.heat[this.selected?.function_index ?? 0] ?? 0);
    this.replay.prepare(now, fadeNs).then(
      (isNew) => isNew && this.draw(),
      (error: Error) => this.fail(error),
    );
  }
}

export async function codeMap(page: Page, contents: RunContents): Promise<Child> {
  const run_id = contents.run.id;
  const [{ functions }, { edges = [] }, { MapScene }] = await Promise.all([
    get("trace/Top", { run_id, order: "inclusive", limit: MAX_BUILDINGS }, page.signal),
    getOrEmpty("trace/GetEdges", { run_id, limit: MAX_EDGES }, page.signal),
    loadScene(),
  ]);
  page.signal.throwIfAborted();
  const canvas = h("canvas");
  const context = canvas.getContext("webgl2", { antialias: true });
  if (!context) return empty("The code map needs WebGL 2, which this browser does not offer.");
  const scene = new MapScene(context, layOut(functions), edges, contents.run.total_samples > 0);
  page.signal.addEventListener("abort", () => scene.dispose());
  return new MapView(page, contents, functions, scene).element;
}
