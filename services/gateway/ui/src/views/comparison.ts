/** Two builds side by side, on one scale of time. */

import type { CommandChange } from "protos/trace";
import { getOrEmpty } from "../api/client";
import { type Child, fill, h } from "../lib/dom";
import { date, duration, signed, word } from "../lib/format";
import { type Page, href } from "../lib/route";
import { card, columns, empty, figures, heading, later, link } from "../widgets/parts";
import { type Column, Table, numbers } from "../widgets/table";
import type { Range, Timeline } from "../widgets/timeline";
import {
  type BuildReport,
  commandTimeline,
  figuresOf,
  legend,
  outcomeBadge,
  readBuild,
} from "./build_parts";
import { labelsOf, rangeIn, resultOf } from "./run_parts";

const COLUMNS: Column<CommandChange>[] = [
  { name: "Command", kind: "wide", value: (row) => row.name },
  {
    name: "Was",
    value: (row) => row.base_outcome,
    cell: (row) => outcomeBadge(word(row.base_outcome)),
  },
  { name: "Is", value: (row) => row.outcome, cell: (row) => outcomeBadge(word(row.outcome)) },
  numbers("Before", (row) => row.base_duration_ns, duration),
  numbers("After", (row) => row.duration_ns, duration),
  numbers(
    "Change",
    (row) => row.duration_ns - row.base_duration_ns,
    (change) => signed(change, duration),
  ),
  { name: "Reason", kind: "wide", value: (row) => row.cause?.text ?? "" },
];

/** They zoom and move together. */
function timelinesOf(page: Page, reports: BuildReport[]): Timeline[] {
  const whole: Range = [0, Math.max(...reports.map(({ wall_ns }) => wall_ns))];
  const inAddress = rangeIn(page);
  const onRange = (range: Range | undefined) => {
    inAddress.onRange?.(range);
    for (const timeline of timelines) timeline.show(range ?? whole);
  };
  const timelines: Timeline[] = reports.map(
    (report) => commandTimeline(report, { ...inAddress, whole, onRange }, page.signal)[0],
  );
  return timelines;
}

async function changes(page: Page, base_run_id: string, run_id: string): Promise<Child> {
  const query = { base_run_id, run_id, limit: 1000 };
  const { commands } = await getOrEmpty("trace/Diff", query, page.signal);
  return commands?.length
    ? new Table(COLUMNS, commands, { page }).element
    : empty("No command changed.");
}

function side(title: string, report: BuildReport, timeline: Timeline | undefined): HTMLElement {
  const { run } = report;
  return card(
    title,
    h("h3", "clipped", link(href(["builds", run.id]), run.build.command)),
    h("p", "muted row", resultOf(run), date(run.created_unix_ns), labelsOf(run, "builds")),
    figures(...figuresOf(report).slice(0, 4)),
    timeline?.element,
  );
}

export async function showComparison(page: Page): Promise<void> {
  const [, base_run_id = "", , run_id = ""] = page.parts;
  const [base, other] = await Promise.all([
    readBuild(base_run_id, page.signal),
    readBuild(run_id, page.signal),
  ]);
  const [before, after] = timelinesOf(page, [base, other]);
  fill(
    page.root,
    heading(
      "Two builds",
      `Wall time ${signed(other.wall_ns - base.wall_ns, duration)}`,
      h("a", { class: "button", href: href(["builds", run_id, "vs", base_run_id]) }, "Swap"),
    ),
    columns(side("Before", base, before), side("After", other, after)),
    legend(),
    card("What changed", later(page.signal, changes(page, base.run.id, other.run.id))),
  );
}
