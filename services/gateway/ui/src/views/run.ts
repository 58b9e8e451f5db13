import type { FunctionTotals, TopResponse } from "protos/trace";
import { get, getOrEmpty } from "../api/client";
import { type Child, fill, h } from "../lib/dom";
import { count, counted, date, duration, percent, place } from "../lib/format";
import { type Page, href, hrefWith, numberIn, remember } from "../lib/route";
import { codeMap } from "../map/view";
import { Flame, FlameNode } from "../widgets/flame";
import { choice, empty, heading, later, link, meter, search, tabs } from "../widgets/parts";
import { type Column, Table, numbers } from "../widgets/table";
import {
  type RunContents,
  exportsOf,
  labelsOf,
  nameOfThread,
  rangeIn,
  readOutline,
  threadTimeline,
  titleOf,
  warningsOf,
} from "./run_parts";

const THREADS_AT_ONCE = 64;
const MAX_FUNCTIONS = 20000;

function eventIn(page: Page) {
  return { event: page.settings.get("event") ?? undefined };
}

function queryOf(page: Page, { run }: RunContents) {
  return { run_id: run.id, ...eventIn(page) };
}

function timeline(page: Page, contents: RunContents): Child {
  const all = contents.threads.map((_, index) => index);
  const [thread, first = 0] = [numberIn(page, "thread"), numberIn(page, "first")];
  const shown =
    thread === undefined
      ? all.slice(first, first + THREADS_AT_ONCE)
      : all.filter((index) => index === thread);
  const groups = all
    .filter((index) => index % THREADS_AT_ONCE === 0)
    .map((index): [string, string] => {
      const last = Math.min(index + THREADS_AT_ONCE, all.length);
      const name = all.length > THREADS_AT_ONCE ? `Threads ${index + 1} to ${last}` : "All threads";
      return [`first=${index}`, name];
    });
  const singles = contents.threads.map((t, i): [string, string] => [
    `thread=${i}`,
    nameOfThread(t),
  ]);
  const current = thread === undefined ? `first=${first}` : `thread=${thread}`;
  const chooser = choice("Threads", [...groups, ...singles], current, (value) => {
    const chosen = Object.fromEntries(new URLSearchParams(value));
    location.hash = hrefWith(page, { thread: undefined, first: undefined, ...chosen });
  });
  const { element } = threadTimeline(contents, shown, rangeIn(page), page.signal);
  element.querySelector(".tools")?.prepend(chooser);
  return element;
}

async function flame(page: Page, contents: RunContents): Promise<Child> {
  const query = queryOf(page, contents);
  const { total_ns } = await get("trace/Top", { ...query, limit: 1 }, page.signal);
  // What is thinner is less than a pixel wide even after a fiftyfold zoom.
  const min_ns = Math.floor(total_ns / 50000);
  const { nodes = [] } = await getOrEmpty("trace/GetCallTree", { ...query, min_ns }, page.signal);
  const root = new FlameNode();
  const path = [root];
  for (const { depth, symbol, inclusive_ns } of nodes) {
    const node = (path[depth + 1] = (path[depth] ?? root).child(symbol));
    node.value += inclusive_ns;
    if (depth === 0) root.value += inclusive_ns;
  }
  return new Flame(root, { format: duration }, page).element;
}

function functionColumns(
  page: Page,
  { run }: RunContents,
  { total_ns }: TopResponse,
): Column<FunctionTotals>[] {
  const symbol = ({ symbol }: FunctionTotals) =>
    link(href(["runs", run.id, "flame"], { ...eventIn(page), search: symbol }), symbol);
  const share = ({ self_ns }: FunctionTotals) =>
    h("div", "share", meter(total_ns, [self_ns, "accent"]), percent(self_ns / total_ns));
  const counts: Column<FunctionTotals>[] = run.total_samples
    ? [numbers("Samples", (row) => row.self_samples)]
    : [
        numbers("Calls", (row) => row.calls),
        numbers("Median", (row) => row.p50_ns, duration),
        numbers("99th", (row) => row.p99_ns, duration),
        numbers("Longest", (row) => row.max_ns, duration),
      ];
  return [
    { name: "Function", kind: "code", value: (row) => row.symbol, cell: symbol },
    { name: "Share", kind: "number", value: (row) => row.self_ns, cell: share },
    numbers("Self", (row) => row.self_ns, duration),
    numbers("Inclusive", (row) => row.inclusive_ns, duration),
    ...counts,
    {
      name: "Source",
      kind: "wide",
      value: (row) => place(row) || row.binary,
      cell: (row) => (place(row) || row.binary).split("/").at(-1),
    },
  ];
}

async function functions(page: Page, contents: RunContents): Promise<Child> {
  const query = { ...queryOf(page, contents), limit: MAX_FUNCTIONS };
  const top = await get("trace/Top", query, page.signal);
  const table = new Table(functionColumns(page, contents, top), [], { order: "-Self", page });
  const filter = (text: string) => {
    const has = (field: string) => field.toLowerCase().includes(text.toLowerCase());
    table.set(top.functions.filter(({ symbol, file }) => has(symbol) || has(file)));
    remember(page, { search: text });
  };
  const text = page.settings.get("search") ?? "";
  filter(text);
  const isCut = top.functions.length === MAX_FUNCTIONS;
  const note = isCut && h("span", "muted", `The ${count(MAX_FUNCTIONS)} with the most self time`);
  return [h("div", "row tools", search("Search functions", text, filter), note), table.element];
}

type Tab = [
  name: string,
  part: string[],
  show: (page: Page, contents: RunContents) => Promise<Child>,
];

const TABS: Tab[] = [
  ["Timeline", [], async (page, contents) => timeline(page, contents)],
  ["Flame graph", ["flame"], flame],
  ["Functions", ["functions"], functions],
  ["Code map", ["map"], codeMap],
];

function hasEventChoice(page: Page): boolean {
  return ["flame", "functions"].includes(page.parts[2] ?? "");
}

function eventChoice(page: Page, { run }: RunContents): Child {
  const events = run.sampled_events.map(({ name }): [string, string] => [name, name]);
  const change = (event: string) => (location.hash = hrefWith(page, { event }));
  const applies = events.length > 1 && hasEventChoice(page);
  return applies && choice("Sampled event", events, eventIn(page).event ?? "", change);
}

function eventNote(page: Page, { run }: RunContents): Child {
  const event = (hasEventChoice(page) && eventIn(page).event) || run.sampled_events[0]?.name;
  const isTime = !event || event.includes("-clock");
  return !isTime && h("p", "muted", `Times are estimates from samples of ${event}.`);
}

export async function showRun(page: Page): Promise<void> {
  const contents = await readOutline(page.parts[1] ?? "", page.signal);
  const { run } = contents;
  const [name, , show] = TABS.find(([, [part]]) => part === page.parts[2]) as Tab;
  const detail = [
    date(run.created_unix_ns),
    duration(run.duration_ns),
    run.total_samples ? counted(run.total_samples, "sample") : counted(run.total_events, "event"),
    counted(run.thread_count, "thread"),
    counted(run.function_count, "function"),
  ];
  const content = run.function_count
    ? later(page.signal, show(page, contents))
    : empty("This run has no calls.", "kiln trace record -- ./app");
  fill(
    page.root,
    heading(
      titleOf(run),
      [detail.join(" · "), labelsOf(run, "runs")],
      eventChoice(page, contents),
      run.build && h("a", { class: "button", href: href(["builds", run.id]) }, "Build report"),
      exportsOf(run),
    ),
    warningsOf(run),
    eventNote(page, contents),
    tabs(
      name,
      TABS.map(([name, part]) => [name, href(["runs", run.id, ...part], eventIn(page))]),
    ),
    h("section", { class: "card", "aria-label": name }, content),
  );
}
