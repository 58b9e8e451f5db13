/** What the view of one build and that of two share. */

import type { Command, ReadBuildResponse, Run } from "protos/trace";
import { type With, get, requireFields } from "../api/client";
import { h } from "../lib/dom";
import { count, counted, duration, percent, word } from "../lib/format";
import { type Figure, badge } from "../widgets/parts";
import { type Span, Timeline, type TimelineOptions, type Track } from "../widgets/timeline";

export type BuildReport = ReadBuildResponse & { run: With<Run, "build"> };

export async function readBuild(id: string, signal: AbortSignal): Promise<BuildReport> {
  const latest = async () => {
    const query = { labels: "build", page_size: 1 };
    return (await get("trace/ListRuns", query, signal)).runs[0]?.id;
  };
  const run_id = (id === "latest" && (await latest())) || id;
  const report = requireFields(await get("trace/ReadBuild", { run_id, limit: 100 }, signal), "run");
  return { ...report, run: requireFields(report.run, "build") };
}

/** A word, which is also the name of a colour. */
export function outcomeOf({ action, outcome, exit_status }: Command): string {
  if (action === "ACTION_QUERY") return "query";
  return exit_status && outcome !== "OUTCOME_UNFINISHED" ? "failed" : word(outcome);
}

export function outcomeBadge(name: string): HTMLElement {
  return name === "unspecified" ? h("span", "muted", "absent") : badge(name, name);
}

export function figuresOf(report: BuildReport): Figure[] {
  const { build } = report.run;
  const others = `${counted(build.miss_count, "miss", "misses")}, ${count(build.uncached_count)} uncached`;
  return [
    ["Wall time", duration(report.wall_ns), counted(build.command_count, "command")],
    ["Hit rate", percent(Number(report.hit_rate)), `${counted(build.hit_count, "hit")}, ${others}`],
    ["Time saved", duration(build.time_saved_ns), "of compiling"],
    [
      "Critical path",
      duration(report.critical_path_ns),
      counted(report.critical_path.length, "command"),
    ],
    ["Cores busy", percent(Number(report.busy_share)), `of ${count(build.core_count)}`],
  ];
}

export function legend(): HTMLElement {
  return h(
    "div",
    "row",
    ["hit", "miss", "uncached", "query", "failed", "unfinished"].map((name) => badge(name, name)),
    h("span", "badge", h("i", "swatch marked"), "critical path"),
  );
}

/** A span's id is its command's index. Returns the spans in that order. */
export function commandTimeline(
  report: BuildReport,
  options: Partial<TimelineOptions>,
  signal: AbortSignal,
): [Timeline, Span[]] {
  const critical = new Set(report.critical_path.map(({ index }) => index));
  const tracks: Track[] = Array.from({ length: report.lane_count }, (_, i) => {
    return { name: `Lane ${i + 1}`, spans: [] };
  });
  const spans = report.commands.map((command) => {
    const { index, name, lane, start_ns, duration_ns } = command;
    const [start, end] = [start_ns, start_ns + duration_ns];
    const isMarked = critical.has(index);
    const span = { start, end, depth: 0, name, color: outcomeOf(command), id: index, isMarked };
    tracks[lane - 1]?.spans.push(span);
    return span;
  });
  // A hit takes less than a pixel, and is drawn over its neighbours so that it shows at all.
  for (const track of tracks) track.spans.sort((a, b) => b.end - b.start - (a.end - a.start));
  const describe = ({ id, isMarked }: Span) => {
    const command = report.commands[id] as Command;
    const { name, duration_ns, cause } = command;
    const path = isMarked ? ", on the critical path" : "";
    return [name, `${outcomeOf(command)}, ${duration(duration_ns)}${path}`, cause?.text ?? ""];
  };
  const timeline = new Timeline(
    { label: "Commands", whole: [0, report.wall_ns], tracks, describe, minWidth: 3, ...options },
    signal,
  );
  return [timeline, spans];
}
