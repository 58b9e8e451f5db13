/** The cards of a build that cover all of its programs, and not only its commands. */

import type { PathPart, Program, TimeShare } from "protos/trace";
import { type Child, h } from "../lib/dom";
import { bytes, count, counted, duration, orDash, percent } from "../lib/format";
import { card, facts, meter } from "../widgets/parts";
import { Table, numbers } from "../widgets/table";
import type { BuildReport } from "./build_parts";

/** One of the two numbers may be 0. */
export type Choose = (program_number: number, command_number: number) => void;

function chooser(name: string, click: () => void): HTMLElement {
  return h("button", { class: "link", click }, name);
}

function folded({ folded_count, folded_ns }: Program): string {
  return folded_count ? `${counted(folded_count, "tiny program")}, ${duration(folded_ns)}` : "";
}

export function sharesCard({ time_shares, wall_ns }: BuildReport): Child {
  const share = (row: TimeShare) =>
    h("div", "share", meter(wall_ns, [row.wall_ns, "accent"]), percent(row.wall_ns / wall_ns));
  const table = new Table<TimeShare>(
    [
      { name: "Program", kind: "wide", value: (row) => row.name },
      { name: "Share", value: (row) => row.wall_ns, cell: share },
      numbers("Wall time", (row) => row.wall_ns, duration),
      numbers("Runs", (row) => row.count),
      numbers("Programs within", (row) => row.inner_count, orDash(count)),
    ],
    time_shares,
    { pageSize: 8 },
  );
  return time_shares.length > 0 && card("Where the time went", table.element);
}

export function pathCard({ whole_path }: BuildReport, choose: Choose): HTMLElement {
  const table = new Table<PathPart>(
    [
      {
        name: "Program",
        kind: "wide",
        value: (row) => row.name,
        cell: (row) => chooser(row.name, () => choose(row.program_number, row.command_number)),
      },
      numbers("Adds", (row) => row.duration_ns, duration),
    ],
    whole_path,
    { pageSize: 10 },
  );
  return card("Critical path", table.element);
}

export function treeCard({ programs }: BuildReport, choose: Choose): Child {
  const name = (row: Program) => {
    const element = chooser(row.name, () => choose(row.number, row.command_number));
    element.style.marginLeft = `${Math.min(row.depth, 20) * 14}px`;
    return element;
  };
  const places = new Map(programs.map((row, place) => [row, place]));
  const table = new Table<Program>(
    [
      { name: "Tree", kind: "wide", value: (row) => row.command_line || row.name, cell: name },
      numbers("Row", (row) => (places.get(row) ?? 0) + 1),
      numbers("Took", (row) => row.duration_ns, duration),
      numbers("By itself", (row) => row.own_ns, duration),
      numbers("CPU time", (row) => row.cpu_ns, orDash(duration)),
      numbers("Memory", (row) => row.peak_bytes, orDash(bytes)),
      numbers("Folded", (row) => row.folded_count, orDash(count)),
    ],
    programs,
    { pageSize: 15 },
  );
  return programs.length > 0 && card("All programs", table.element);
}

export function programCard(program: Program): HTMLElement {
  return card(
    "Chosen program",
    h("h3", "clipped", program.name),
    facts(
      ["Command line", h("code", "", program.command_line)],
      ["Took", duration(program.duration_ns) + (program.is_unfinished ? ", unfinished" : "")],
      ["By itself", duration(program.own_ns)],
      ["CPU time", program.cpu_ns > 0 && duration(program.cpu_ns)],
      ["Peak memory", program.peak_bytes > 0 && bytes(program.peak_bytes)],
      ["Folded into it", folded(program)],
      ["Exit status", program.exit_status > 0 && String(program.exit_status)],
    ),
  );
}
