import type { Process, Profile } from "protos/heap";
import { type Query, apiUrl, get, requireFields } from "../api/client";
import { type Child, fill, h, successor } from "../lib/dom";
import { bytes, count, date, duration, word } from "../lib/format";
import { type Page, href, hrefWith } from "../lib/route";
import { Chart, type Series } from "../widgets/chart";
import { Flame, FlameNode } from "../widgets/flame";
import {
  badge,
  button,
  card,
  downloads,
  empty,
  figures,
  heading,
  link,
  notice,
} from "../widgets/parts";
import { Table, numbers } from "../widgets/table";
import { isOfMappings, measureIn, measureTabs, namesOf, viewIn } from "./heap_parts";

interface Report {
  profile: Profile;
  processes: Process[];
}

/** Of the processes, those with the greatest peaks. */
const MAX_CHARTED = 6;
const MAX_IN_FLAME = 20;
const MAX_LISTED = 1000;
const MAX_STACKS = 2000;
const REFRESH_MS = 2000;

async function read(page: Page, query: Query<"heap/Top">): Promise<Report> {
  const all = { profile_id: page.parts[1], ...viewIn(page), ...query };
  const answer = await get("heap/Top", all, page.signal);
  const { profile, processes: pieces } = requireFields(answer, "profile");
  const processes: Process[] = [];
  for (const piece of pieces) {
    const last = piece.is_continuation && processes.at(-1);
    if (last) last.stacks = last.stacks.concat(piece.stacks);
    if (last) last.mapped_stacks = last.mapped_stacks.concat(piece.mapped_stacks);
    else processes.push(piece);
  }
  return { profile, processes };
}

function programOf(process: Process): string {
  return process.program.split("/").at(-1) ?? "";
}

function seriesOf(page: Page, { profile, processes }: Report): Series[] {
  const field = isOfMappings(page) ? "mapped_bytes" : "retained_bytes";
  return processes.slice(0, MAX_CHARTED).map((process, i) => {
    const start = Math.max(process.start_unix_ns - profile.start_unix_ns, 0);
    return {
      name: `${programOf(process)} ${process.pid}`,
      color: `series-${i}`,
      x: process.timeline.map(({ time_ns }) => start + time_ns),
      y: process.timeline.map((point) => point[field]),
    };
  });
}

function flameOf(page: Page, { processes }: Report): Child {
  const root = new FlameNode();
  for (const process of processes) {
    const program = processes.length > 1 ? [programOf(process)] : [];
    for (const stack of isOfMappings(page) ? process.mapped_stacks : process.stacks)
      root.add([...program, ...namesOf(stack.frames)], stack[`${measureIn(page)}_bytes`]);
  }
  if (!root.value) return empty("No bytes count by this measure.");
  return [
    new Flame(root, { format: bytes }, page).element,
    processes.length === MAX_IN_FLAME &&
      h("p", "muted", `The ${MAX_IN_FLAME} processes with the greatest peaks. Choose any below.`),
  ];
}

function processTable(page: Page): Table<Process> {
  const only = (process: Process) => ({ pid: process.pid, program: programOf(process) });
  const state = ({ state }: Process) => (state === "STATE_UNSPECIFIED" ? "unseen" : word(state));
  const colors: Record<string, string> = { killed: "bad", running: "accent", unseen: "muted" };
  return new Table<Process>(
    [
      {
        name: "Command",
        kind: "code",
        value: (row) => row.command,
        cell: (row) => link(hrefWith(page, only(row)), row.command || row.program),
      },
      numbers("Pid", (row) => row.pid, String),
      numbers("Peak", (row) => row.peak_bytes, bytes),
      numbers("Retained", (row) => row.retained_bytes, bytes),
      numbers("Allocated", (row) => row.allocated_bytes, bytes),
      numbers("Mapped peak", (row) => row.mapped_peak_bytes, bytes),
      {
        name: "State",
        value: state,
        cell: (row) => badge(state(row), colors[state(row)] ?? "good"),
      },
    ],
    [],
    { pageSize: 15 },
  );
}

function figuresOf({ processes }: Report): HTMLElement {
  const sum = (field: "retained_bytes" | "allocated_bytes") =>
    bytes(processes.reduce((total, process) => total + process[field], 0));
  const peak = Math.max(0, ...processes.map((process) => process.peak_bytes));
  const which = processes.length === MAX_LISTED ? "with the greatest peaks" : "";
  return figures(
    ["Peak", bytes(peak), processes.length > 1 ? "of the largest process" : ""],
    ["Retained", sum("retained_bytes"), "not freed"],
    ["Allocated", sum("allocated_bytes"), "in all"],
    ["Processes", count(processes.length), which],
  );
}

function headingOf(page: Page, profile: Profile): HTMLElement {
  const query = { profile_id: profile.id, ...viewIn(page), is_of_mappings: isOfMappings(page) };
  const isNarrowed = ["pid", "program", "command"].some((name) => page.settings.has(name));
  const all = hrefWith(page, { pid: undefined, program: undefined, command: undefined });
  return heading(
    profile.command || profile.id,
    [
      profile.is_live && badge("running", "accent"),
      [date(profile.start_unix_ns), duration(profile.duration_ns), profile.host].join(" · "),
    ],
    isNarrowed && h("a", { class: "button", href: all }, "All processes"),
    profile.run_id && h("a", { class: "button", href: href(["builds", profile.run_id]) }, "Build"),
    downloads([
      ["pprof", apiUrl("heap/Export", { ...query, format: "pprof" })],
      ["Flame graph", apiUrl("heap/Export", { ...query, format: "svg" })],
      ["Folded", apiUrl("heap/Export", { ...query, format: "folded" })],
      ["Whole profile", apiUrl("heap/Export", { profile_id: profile.id, format: "kiln" })],
    ]),
  );
}

export async function showHeap(page: Page): Promise<void> {
  const readStacks = () => read(page, { limit: MAX_STACKS, process_limit: MAX_IN_FLAME });
  const readTotals = () => read(page, { only_totals: true, process_limit: MAX_LISTED });
  const [stacks, totals] = await Promise.all([readStacks(), readTotals()]);
  const label = isOfMappings(page) ? "Mapped bytes over time" : "Retained bytes over time";
  const axes = { formatX: duration, formatY: bytes, isBinary: true };
  const chart = new Chart({ label, ...axes, height: 200 }, page.signal);
  const [top, flame, table] = [h("div"), h("div", "stack"), processTable(page)];
  const nextSignal = successor(page.signal);
  const showFlame = (report: Report) =>
    fill(flame, flameOf({ ...page, signal: nextSignal() }, report));
  const fail = (error: Error) => page.signal.aborted || top.append(notice(error.message));
  const update = (lines: Report, rows: Report) => {
    fill(top, figuresOf(rows));
    chart.set(seriesOf(page, lines));
    table.set(rows.processes);
    const again = () =>
      Promise.all([read(page, { limit: 1, process_limit: MAX_CHARTED }), readTotals()]);
    if (rows.profile.is_live)
      setTimeout(() => again().then((reports) => update(...reports), fail), REFRESH_MS);
  };
  update(stacks, totals);
  showFlame(stacks);
  const warnings = new Set(stacks.processes.flatMap((process) => process.warnings));
  const refresh = button("Refresh stacks", () => void readStacks().then(showFlame, fail));
  fill(
    page.root,
    headingOf(page, stacks.profile),
    [...warnings].slice(0, 3).map(notice),
    top,
    card(label, chart.element),
    card("Flame graph", measureTabs(page), flame, stacks.profile.is_live && h("p", "", refresh)),
    card("Processes", table.element),
  );
}
