import type { Advice, Command } from "protos/trace";
import { type Child, fill, h, successor } from "../lib/dom";
import { bytes, date, duration, orDash } from "../lib/format";
import { type Page, href, numberIn, remember } from "../lib/route";
import { card, columns, empty, facts, figures, heading, later, search } from "../widgets/parts";
import { phases } from "../widgets/phases";
import { type Column, Table, numbers } from "../widgets/table";
import type { Range } from "../widgets/timeline";
import {
  type BuildReport,
  commandTimeline,
  figuresOf,
  legend,
  outcomeBadge,
  outcomeOf,
  readBuild,
  spanId,
} from "./build_parts";
import { type Choose, pathCard, programCard, sharesCard, treeCard } from "./build_programs";
import { storeCard } from "./build_store";
import {
  exportsOf,
  labelsOf,
  rangeIn,
  readOutline,
  resultOf,
  threadTimeline,
  warningsOf,
} from "./run_parts";

function action(address: string, text: string): HTMLElement {
  return h("a", { class: "button", href: address }, text);
}

function heapProfileOf({ run }: BuildReport): string | undefined {
  return run.labels.find(({ key }) => key === "heap_profile")?.value;
}

function adviceCard(advice: Advice[]): HTMLElement {
  const item = ({ change, evidence, explanation, kiln_yaml, max_saving_ns }: Advice) =>
    h(
      "li",
      "",
      h("span", "chip", `saves up to ${duration(max_saving_ns)}`),
      h("strong", "", evidence),
      h("p", "muted", explanation),
      h("p", "", change),
      kiln_yaml && h("pre", "code", kiln_yaml),
    );
  const list = h("ul", "advice", advice.map(item));
  return card("Advice", advice.length ? list : empty("Nothing here is worth a change."));
}

function causesCard({ causes }: BuildReport): HTMLElement {
  const table = new Table<BuildReport["causes"][number]>(
    [
      { name: "Reason", kind: "wide", value: (row) => row.cause?.text ?? "" },
      numbers("Commands", (row) => row.count),
      numbers("Time", (row) => row.duration_ns, duration),
    ],
    causes,
    { pageSize: 10 },
  );
  return card("Why commands ran", causes.length ? table.element : empty("Nothing missed."));
}

function commandColumns(choose: (command: Command) => void): Column<Command>[] {
  return [
    {
      name: "Command",
      kind: "wide",
      value: (command) => command.name,
      cell: (command) => h("button", { class: "link", click: () => choose(command) }, command.name),
    },
    {
      name: "Outcome",
      value: outcomeOf,
      cell: (row) => outcomeBadge(outcomeOf(row)),
    },
    numbers("Start", (command) => command.start_ns, duration),
    numbers("Took", (command) => command.duration_ns, duration),
  ];
}

function commandsCard(
  page: Page,
  report: BuildReport,
  choose: (command: Command) => void,
): HTMLElement {
  const table = new Table<Command>(
    [
      ...commandColumns(choose),
      numbers("Memory", (command) => command.peak_bytes, orDash(bytes)),
      { name: "Reason", kind: "wide", value: (command) => command.cause?.text ?? "" },
    ],
    report.commands,
    { order: "-Took", pageSize: 15 },
  );
  const filter = (text: string) => {
    table.set(
      report.commands.filter(({ name }) => name.toLowerCase().includes(text.toLowerCase())),
    );
    remember(page, { search: text });
  };
  const text = page.settings.get("search") ?? "";
  filter(text);
  return card(
    "All commands",
    h("div", "row tools", search("Search commands", text, filter)),
    table.element,
  );
}

/** The compiler's own profile nests under the command's call, on the thread of its lane. */
function compilerProfile(report: BuildReport, command: Command, signal: AbortSignal): Child {
  if (command.outcome === "OUTCOME_HIT") return undefined;
  if (!report.profile_count)
    return empty("For the compiler's own profile:", "kiln build --profile -- COMMAND");
  const whole: Range = [command.start_ns, command.start_ns + command.duration_ns];
  const load = async () => {
    const contents = await readOutline(report.run.id, signal);
    const thread = contents.threads.findIndex(({ id }) => id === command.lane);
    const label = "The compiler's profile";
    const address = href(["runs", report.run.id], { from: whole[0], to: whole[1] });
    return [
      threadTimeline(contents, [thread], { label, whole }, signal).element,
      h("div", "row", action(address, "Open with all threads")),
    ];
  };
  return later(signal, load());
}

function commandCard(report: BuildReport, command: Command, signal: AbortSignal): HTMLElement {
  const heap = command.outcome !== "OUTCOME_HIT" && heapProfileOf(report);
  const optional = (value: number, format: (value: number) => string) => value > 0 && format(value);
  return card(
    "Chosen command",
    h(
      "div",
      "row spread",
      h("h3", "clipped", command.name),
      heap && action(href(["heap", heap], { command: command.id }), "Its heap profile"),
    ),
    facts(
      ["Outcome", outcomeBadge(outcomeOf(command))],
      ["Reason", command.cause?.text],
      ["Tool", command.tool],
      ["Output", command.output],
      ["Took", duration(command.duration_ns)],
      ["CPU time", optional(command.cpu_ns, duration)],
      ["Peak memory", optional(command.peak_bytes, bytes)],
      ["Time saved", optional(command.time_saved_ns, duration)],
      ["Exit status", optional(command.exit_status, String)],
    ),
    compilerProfile(report, command, signal),
  );
}

function commandViews(page: Page, report: BuildReport): Child {
  const chosen = h("div", "stack");
  const nextSignal = successor(page.signal);
  const onSelect = ({ id }: { id: number }) => {
    const signal = nextSignal();
    const program = report.programs.find(({ number }) => number === -id);
    remember(
      page,
      program ? { command: undefined, program: -id } : { command: id, program: undefined },
    );
    fill(
      chosen,
      program ? programCard(program) : commandCard(report, report.commands[id] as Command, signal),
    );
  };
  const [timeline, spans] = commandTimeline(report, { ...rangeIn(page), onSelect }, page.signal);
  const choose: Choose = (program_number, command_number) => {
    timeline.select(spans.get(spanId(program_number, command_number)));
    chosen.scrollIntoView({ block: "nearest" });
  };
  timeline.select(spans.get(numberIn(page, "command") ?? -(numberIn(page, "program") ?? NaN)));
  return [
    card("Timeline", timeline.element, legend()),
    chosen,
    adviceCard(report.advice),
    storeCard(report),
    sharesCard(report),
    columns(causesCard(report), pathCard(report, choose)),
    commandsCard(page, report, ({ index }) => choose(0, index + 1)),
    treeCard(report, choose),
    card("Where a compile's time goes", phases(report.run.build.phase_profile)),
  ];
}

export async function showBuild(page: Page): Promise<void> {
  const report = await readBuild(page.parts[1] ?? "", page.signal);
  const { run } = report;
  const heap = heapProfileOf(report);
  const detail = [resultOf(run), `${date(run.created_unix_ns)} in ${run.build.directory}`];
  fill(
    page.root,
    heading(
      run.build.command,
      [detail, labelsOf(run, "builds")],
      action(href(["runs", run.id]), "Open as a run"),
      heap && action(href(["heap", heap]), "Heap profile"),
      exportsOf(run),
    ),
    warningsOf(run),
    figures(...figuresOf(report)),
    report.commands.length + report.programs.length
      ? commandViews(page, report)
      : card("Timeline", empty("This build ran no compiler.", "kiln build -- make -B")),
  );
}
