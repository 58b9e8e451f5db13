/** What the view of one build and that of two share. */

import type { Command, Program, ReadBuildResponse, Run } from "protos/trace";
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
      duration(report.whole_path_ns),
      `${percent(report.whole_path_ns / (report.wall_ns || 1))} of the wall time`,
    ],
    ["Cores busy", percent(Number(report.busy_share)), `of ${count(build.core_count)}`],
  ];
}

export function legend(): HTMLElement {
  return h(
    "div",
    "row",
    ["hit", "miss", "uncached", "query", "failed", "unfinished"].map((name) => badge(name, name)),
    badge("other program", "program"),
    h("span", "badge", h("i", "swatch marked"), "critical path"),
  );
}

function trackAt(tracks: Track[], number: number, word: string): Track {
  while (tracks.length < number) tracks.push({ name: `${word} ${tracks.length + 1}`, spans: [] });
  return tracks[number - 1] ?? { name: "", spans: [] };
}

/** A span's id is its command's index, or else its program's number, negated. */
export function commandTimeline(
  report: BuildReport,
  options: Partial<TimelineOptions>,
  signal: AbortSignal,
): [Timeline, Map<number, Span>] {
  const critical = new Set(
    report.whole_path.map((p) => spanId(p.program_number, p.command_number)),
  );
  const spans = new Map<number, Span>();
  const texts = new Map<number, [kind: string, detail: string]>();
  const add = (track: Track, id: number, row: Command | Program, depth: number, color: string) => {
    const [start, end] = [row.start_ns, row.start_ns + row.duration_ns];
    const span = { start, end, depth, name: row.name, color, id, isMarked: critical.has(id) };
    track.spans.push(span);
    spans.set(id, span);
  };
  const programs: Track[] = [];
  for (const program of report.programs.filter(({ track }) => track)) {
    const track = trackAt(programs, program.track, "Programs");
    add(track, -program.number, program, program.track_depth, "program");
    texts.set(-program.number, ["program", program.command_line]);
  }
  const lanes: Track[] = [];
  for (const command of report.commands) {
    add(trackAt(lanes, command.lane, "Lane"), command.index, command, 0, outcomeOf(command));
    texts.set(command.index, [outcomeOf(command), command.cause?.text ?? ""]);
  }
  // A hit takes less than a pixel, and is drawn over its neighbours so that it shows at all.
  for (const track of lanes) track.spans.sort((a, b) => b.end - b.start - (a.end - a.start));
  const describe = ({ id, name, start, end, isMarked }: Span) => {
    const [kind, detail] = texts.get(id) ?? ["", ""];
    const path = isMarked ? ", on the critical path" : "";
    return [name, `${kind}, ${duration(end - start)}${path}`, detail];
  };
  const tracks = [...lanes, ...programs];
  const timeline = new Timeline(
    { label: "Commands", whole: [0, report.wall_ns], tracks, describe, minWidth: 3, ...options },
    signal,
  );
  return [timeline, spans];
}

export function spanId(program_number: number, command_number: number): number {
  return command_number ? command_number - 1 : -program_number;
}
