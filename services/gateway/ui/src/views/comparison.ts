/** Two builds side by side, on one scale of time. */

import { get } from "../api/client";
import type { BuildReport, CommandChange } from "../api/types";
import { fill, h } from "../lib/dom";
import { date, duration, signed } from "../lib/format";
import { type Page, href } from "../lib/route";
import { card, columns, empty, figures, heading, link } from "../widgets/parts";
import { type Column, Table, numbers } from "../widgets/table";
import { commandTimeline, figuresOf, legend, outcomeBadge, readBuild } from "./build_parts";
import { labelsOf, resultOf } from "./run_parts";

const COLUMNS: Column<CommandChange>[] = [
  { name: "Command", kind: "wide", value: (row) => row.name },
  { name: "Was", value: (row) => row.base_outcome, cell: (row) => outcomeBadge(row.base_outcome) },
  { name: "Is", value: (row) => row.outcome, cell: (row) => outcomeBadge(row.outcome) },
  numbers("Before", (row) => row.base_duration_ns, duration),
  numbers("After", (row) => row.duration_ns, duration),
  numbers(
    "Change",
    (row) => row.duration_ns - row.base_duration_ns,
    (change) => signed(change, duration),
  ),
  { name: "Reason", kind: "wide", value: (row) => row.cause?.text ?? "" },
];

function side(page: Page, title: string, report: BuildReport, longestNs: number): HTMLElement {
  const { run } = report;
  const [timeline] = commandTimeline(report, { whole: [0, longestNs] }, page.signal);
  return card(
    title,
    h("h3", "clipped", link(href(["builds", run.id]), run.build.command)),
    h("p", "muted row", resultOf(run), date(run.created_unix_ns), labelsOf(run, "builds")),
    figures(...figuresOf(report).slice(0, 4)),
    timeline.element,
  );
}

export async function showComparison(page: Page): Promise<void> {
  const [, base_run_id = "", , run_id = ""] = page.parts;
  const [base, other, { commands = [] }] = await Promise.all([
    readBuild(base_run_id, page.signal),
    readBuild(run_id, page.signal),
    get<{ commands?: CommandChange[] }>(
      "trace/Diff",
      { base_run_id, run_id, limit: 1000 },
      page.signal,
    ),
  ]);
  const longest = Math.max(base.wall_ns, other.wall_ns);
  const table = new Table(COLUMNS, commands, { page });
  fill(
    page.root,
    heading(
      "Two builds",
      `Wall time ${signed(other.wall_ns - base.wall_ns, duration)}`,
      h("a", { class: "button", href: href(["builds", run_id, "vs", base_run_id]) }, "Swap"),
    ),
    columns(side(page, "Before", base, longest), side(page, "After", other, longest)),
    legend(),
    card("What changed", commands.length ? table.element : empty("No command changed.")),
  );
}
