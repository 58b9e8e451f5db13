/**
 * What the map shows at any moment of a run. A frame depends on nothing but its moment, so that
 * scrubbing and a shared address give the same picture as playing does.
 */

import type { FunctionTotals, Lane } from "protos/trace";
import { getOrEmpty } from "../api/client";
import { type RunContents, readLanes } from "../views/run_parts";
import type { Range } from "../widgets/timeline";

/** `callee` and `caller` are places among the run's functions; -1 is no caller. */
interface Call {
  start: number;
  end: number;
  callee: number;
  caller: number;
}

export interface Pulse {
  caller: number;
  callee: number;
  /** From 0 at the caller to 1 at the callee. */
  progress: number;
}

/** The arrays are by function. */
export interface Frame {
  /** Self time so far, in nanoseconds. */
  heat: Float64Array;
  /** 1 on entry; it fades, but not to 0 while the call runs. */
  light: Float32Array;
  pulses: Pulse[];
}

/** Up to here every event is read. Beyond, the calls are those of a timeline around the moment. */
const MAX_EXACT_EVENTS = 50000;
const STEPS = 4096;
const WINDOW_IN_FADES = 10;
const RUNNING_LIGHT = 0.3;
export const MAX_PULSES = 600;

function callsOfEvents({ run, events }: RunContents, threads: number[]): Call[] {
  const stacks = new Map<number, Call[]>(threads.map((thread) => [thread, []]));
  const calls: Call[] = [];
  for (const { t_ns, thread_index, function_index: callee, kind } of events) {
    const stack = stacks.get(thread_index);
    if (stack && kind === "EVENT_KIND_ENTER") {
      const call = {
        start: t_ns,
        end: run.duration_ns,
        callee,
        caller: stack.at(-1)?.callee ?? -1,
      };
      stack.push(call);
      calls.push(call);
    } else if (stack) {
      // An exit also ends the calls that an exception left open below it.
      const depth = stack.findLastIndex((call) => call.callee === callee);
      if (depth >= 0) for (const call of stack.splice(depth)) call.end = t_ns;
    }
  }
  return calls;
}

/** A lane's calls are in the order of their ends, so from its back each comes after its caller. */
function callsOfLanes(lanes: Lane[]): Call[] {
  const stacks: number[][] = [];
  const calls: Call[] = [];
  for (const { thread_index, start_ns, end_ns, depths, function_indexes } of lanes.toReversed()) {
    const stack = (stacks[thread_index] ??= []);
    for (let i = depths.length - 1; i >= 0; i--) {
      const [depth, callee] = [depths[i] ?? 0, function_indexes[i] ?? 0];
      stack[depth] = callee;
      calls.push({
        start: start_ns[i] ?? 0,
        end: end_ns[i] ?? 0,
        callee,
        caller: stack[depth - 1] ?? -1,
      });
    }
  }
  return calls;
}

export class Replay {
  private window: { range: Range; fadeNs: number; calls: Call[] } | undefined;
  private isLoading = false;
  private readonly atEnd: Float64Array;

  private constructor(
    private readonly contents: RunContents,
    private readonly whole: Call[],
    private readonly readCalls: ((range: Range) => Promise<Call[]>) | undefined,
    private readonly stepNs = 0,
    private readonly totals: FunctionTotals[] = [],
  ) {
    this.atEnd = this.estimateHeat(contents.run.duration_ns);
  }

  /** `totals` are those of all threads together. */
  static async load(
    contents: RunContents,
    threads: number[],
    totals: FunctionTotals[],
    signal: AbortSignal,
  ): Promise<Replay> {
    const { run } = contents;
    if (!run.total_samples && run.total_events <= MAX_EXACT_EVENTS) {
      const query = { run_id: run.id, only_events: true, page_size: 10000 };
      const { events = [] } = await getOrEmpty("trace/ReadRun", query, signal);
      return new Replay(contents, callsOfEvents({ ...contents, events }, threads), undefined);
    }
    const resolution = Math.ceil(STEPS / Math.min(Math.sqrt(threads.length) || 1, 16));
    const readCalls = async (range: Range) =>
      callsOfLanes(await readLanes(contents, threads, { range, resolution }, signal));
    const whole = await readCalls([0, run.duration_ns]);
    return new Replay(
      contents,
      whole,
      run.total_samples ? undefined : readCalls,
      run.duration_ns / resolution,
      threads.length === contents.threads.length ? totals : [],
    );
  }

  /** Reads the calls near this moment, unless they are here or on their way. True if it did. */
  async prepare(now: number, fadeNs: number): Promise<boolean> {
    const { window, readCalls } = this;
    const last = this.contents.run.duration_ns;
    const [start, end] = [Math.max(now - fadeNs, 0), Math.min(now + 2 * fadeNs, last)];
    const isHere = window?.fadeNs === fadeNs && window.range[0] <= start && end <= window.range[1];
    if (!readCalls || isHere || this.isLoading) return false;
    const range: Range = [Math.floor(start), Math.min(now + WINDOW_IN_FADES * fadeNs, last)];
    this.isLoading = true;
    try {
      this.window = { range, fadeNs, calls: await readCalls(range) };
    } finally {
      this.isLoading = false;
    }
    return true;
  }

  /** An entry's light and pulse last for `fadeNs`. Samples show no entries, so they have neither. */
  frameAt(now: number, fadeNs: number): Frame {
    const heat = this.estimateHeat(now);
    // Where a function's true self time is known, the estimate only spreads it over the run.
    for (const { function_index: index, self_ns } of this.totals) {
      const [soFar, atEnd] = [heat[index] ?? 0, this.atEnd[index] ?? 0];
      const share = atEnd >= this.stepNs ? soFar / atEnd : now / this.contents.run.duration_ns;
      heat[index] = self_ns * Math.min(share || 0, 1);
    }
    const frame: Frame = { heat, light: new Float32Array(heat.length), pulses: [] };
    if (!this.contents.run.total_samples && now < this.contents.run.duration_ns)
      this.addEntries(frame, now, fadeNs);
    return frame;
  }

  /** A timeline has the calls that ran in the middle of a step, so each stands for a whole step. */
  private estimateHeat(now: number): Float64Array {
    const heat = new Float64Array(this.contents.functions.length);
    for (const { start, end, callee, caller } of this.whole) {
      if (start >= now || end === start) continue;
      const spent = (Math.min(end, now) - start) * Math.max(this.stepNs / (end - start), 1);
      heat[callee] = (heat[callee] ?? 0) + spent;
      if (caller >= 0) heat[caller] = (heat[caller] ?? 0) - spent;
    }
    return heat.map((ns) => Math.max(ns, 0));
  }

  private addEntries({ light, pulses }: Frame, now: number, fadeNs: number): void {
    const { window } = this;
    const near = window && window.range[0] <= now && now <= window.range[1] ? window : undefined;
    const seen = new Set<string>();
    for (const { start, end, callee, caller } of near?.calls ?? this.whole) {
      if (start > now || (end <= now && start < now - fadeNs)) continue;
      // A call that the window cuts was entered earlier than it seems.
      const isCut = start > 0 && start === near?.range[0];
      const progress = isCut ? 1 : Math.min((now - start) / fadeNs, 1);
      light[callee] = Math.max(light[callee] ?? 0, 1 - progress, end > now ? RUNNING_LIGHT : 0);
      if (caller < 0 || progress >= 1 || pulses.length === MAX_PULSES) continue;
      // Calls in quick succession share a pulse.
      const key = `${caller} ${callee} ${Math.floor((4 * start) / fadeNs)}`;
      if (!seen.has(key)) pulses.push({ caller, callee, progress });
      seen.add(key);
    }
  }
}
