/** What the views of runs and of builds share. */

import type { Lane, ReadRunResponse, Run, Thread } from "protos/trace";
import { type With, apiUrl, get, getOrEmpty, requireFields } from "../api/client";
import { type Child, h } from "../lib/dom";
import { duration, place } from "../lib/format";
import { type Page, href, numberIn, remember } from "../lib/route";
import { tintOf } from "../lib/theme";
import { badge, downloads, notice } from "../widgets/parts";
import {
  type Range,
  type Span,
  Timeline,
  type TimelineOptions,
  type Track,
} from "../widgets/timeline";

export type RunContents = With<ReadRunResponse, "run">;

/** A recorder's file has a name that tells nothing, so there the program's stands first. */
export function titleOf({ id, build, sources, binaries }: Run): string {
  const baseName = ({ name }: { name: string }) => name.split("/").at(-1) ?? "";
  const [file = id] = sources.map(baseName);
  const program = binaries.map(baseName).find((name) => !/^\[|\.so(\.|$)/.test(name));
  const files = sources.length > 1 ? `${file} and ${sources.length - 1} more` : file;
  return build?.command || (program ? `${program} (${files})` : files);
}

/** Each leads to the list of all that have it. */
export function labelsOf(run: Run, section: string): Child {
  const shown = run.labels.filter(({ key }) => key !== "build" && key !== "heap_profile");
  return shown.map(({ key, value }) => {
    const text = value ? `${key}=${key === "commit" ? value.slice(0, 10) : value}` : key;
    return h("a", { class: "chip", href: href([section], { label: `${key}=${value}` }) }, text);
  });
}

export function resultOf({ build }: Run): Child {
  if (build?.is_interrupted) return badge("interrupted", "miss");
  return build?.exit_status ? badge(`exit ${build.exit_status}`, "bad") : badge("passed", "good");
}

export function warningsOf(run: Run): Child {
  const cut = run.truncated ? ["This run was cut short at the cap on its events."] : [];
  return [...cut, ...run.warnings].map(notice);
}

export function exportsOf(run: Run): HTMLElement {
  const formats = {
    chrome: "Perfetto",
    pprof: "pprof",
    speedscope: "speedscope",
    folded: "Folded",
  };
  return downloads(
    Object.entries(formats).map(([format, name]) => [
      name,
      apiUrl("trace/Export", { run_id: run.id, format }),
    ]),
  );
}

export function nameOfThread({ id, name, process_name }: Thread): string {
  return name.includes(String(id)) ? name : `${name || process_name || "Thread"} ${id}`;
}

/** The run with its threads and functions. */
export async function readOutline(runId: string, signal: AbortSignal): Promise<RunContents> {
  const outline = await get("trace/ReadRun", { run_id: runId, no_events: true }, signal);
  return requireFields(outline, "run");
}

/** Makes a timeline's range part of the address. */
export function rangeIn(page: Page): Pick<TimelineOptions, "range" | "onRange"> {
  const [from, to] = [numberIn(page, "from"), numberIn(page, "to")];
  return {
    range: from !== undefined && to !== undefined ? [from, to] : undefined,
    onRange: (range) => remember(page, { from: range?.[0], to: range?.[1] }),
  };
}

/** `threads` are places among the run's threads. */
export async function readLanes(
  { run, threads: all }: RunContents,
  threads: number[],
  query: { range: Range; resolution: number },
  signal: AbortSignal,
): Promise<Lane[]> {
  const ids = threads.map((index) => all[index]?.id);
  // JSON has rounded an id beyond 2^53, so it cannot be asked for.
  const canSelect = threads.length < all.length && ids.every(Number.isSafeInteger);
  const { lanes = [] } = await getOrEmpty(
    "trace/GetTimeline",
    {
      run_id: run.id,
      start_ns: Math.floor(query.range[0]),
      end_ns: Math.ceil(query.range[1]),
      resolution: Math.min(query.resolution, 16384),
      thread_ids: canSelect ? ids : undefined,
      max_depth: 256,
    },
    signal,
  );
  return lanes.filter((lane) => threads.includes(lane.thread_index));
}

/** The calls of some threads, asked for anew at each zoom with a step for each pixel. */
export function threadTimeline(
  contents: RunContents,
  threads: number[],
  options: Partial<TimelineOptions>,
  signal: AbortSignal,
): Timeline {
  const { run, functions } = contents;
  const tints: string[] = [];
  const spansOf = (lane: Lane): Span[] =>
    lane.function_indexes.map((id, i) => {
      const name = functions[id]?.symbol ?? "";
      const [start, end] = [lane.start_ns[i] ?? 0, lane.end_ns[i] ?? 0];
      return {
        start,
        end,
        depth: lane.depths[i] ?? 0,
        name,
        id,
        color: (tints[id] ??= tintOf(name)),
      };
    });
  const tracks = async (
    range: Range,
    resolution: number,
    signal: AbortSignal,
  ): Promise<Track[]> => {
    const lanes = await readLanes(contents, threads, { range, resolution }, signal);
    return threads.map((index) => ({
      name: nameOfThread(contents.threads[index] as Thread),
      spans: lanes.filter((lane) => lane.thread_index === index).flatMap(spansOf),
    }));
  };
  const describe = ({ name, id, start, end }: Span) => [
    name,
    `${duration(end - start)} in view`,
    place(functions[id] ?? { file: "", line: 0 }),
  ];
  const whole: Range = [0, run.duration_ns];
  return new Timeline({ label: "Calls by thread", whole, tracks, describe, ...options }, signal);
}
