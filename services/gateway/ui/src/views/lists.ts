/** The lists of builds, runs and heap profiles, newest first. */

import type { Profile } from "protos/heap";
import type { Run } from "protos/trace";
import { type Answer, type Query, get } from "../api/client";
import { type Child, fill, h } from "../lib/dom";
import { bytes, count, date, duration, percent } from "../lib/format";
import { type Page, href, hrefWith } from "../lib/route";
import { badge, button, empty, heading, link, notice } from "../widgets/parts";
import { type Column, Table, numbers } from "../widgets/table";
import { labelsOf, resultOf, titleOf } from "./run_parts";

type ListMethod = "trace/ListRuns" | "heap/ListProfiles";

interface Listing<Row, M extends ListMethod> {
  title: string;
  method: M;
  rowsOf: (answer: Answer<M>) => Row[];
  query: Query<M>;
  columns: Column<Row>[];
  tools?: Child;
  nothing: HTMLElement;
}

async function showList<Row, M extends ListMethod>(
  page: Page,
  listing: Listing<Row, M>,
): Promise<void> {
  const table = new Table(listing.columns, [], { pageSize: Infinity, page });
  const footer = h("div", "row");
  const warnings = h("div", "stack");
  const rows: Row[] = [];
  const load = async (page_token?: string) => {
    const answer = await get(listing.method, { ...listing.query, page_token }, page.signal);
    rows.push(...listing.rowsOf(answer));
    table.set(rows);
    fill(warnings, answer.warnings.map(notice));
    const more = () => {
      fill(footer);
      load(answer.next_page_token).catch((error: Error) => fill(footer, notice(error.message)));
    };
    fill(footer, answer.next_page_token && button("Show older", more));
  };
  await load();
  fill(
    page.root,
    heading(listing.title, "Newest first", listing.tools),
    h("section", "card", rows.length ? table.element : listing.nothing, footer, warnings),
  );
}

/** A box to tick in each row, and a button that compares the two ticked last, the older as the base. */
function comparer<Row extends { id: string }>(section: string): [Column<Row>, HTMLElement] {
  const chosen = new Map<string, HTMLInputElement>();
  const compare = button("Compare two", () => {
    const [base = "", other = ""] = [...chosen.keys()].sort();
    location.hash = href([section, base, "vs", other]);
  });
  compare.disabled = true;
  const cell = ({ id }: Row) => {
    const change = () => {
      if (box.checked) chosen.set(id, box);
      else chosen.delete(id);
      for (const [oldId, oldBox] of [...chosen].slice(0, -2)) {
        oldBox.checked = false;
        chosen.delete(oldId);
      }
      compare.disabled = chosen.size !== 2;
    };
    const label = `Compare ${id}`;
    const box = h("input", {
      type: "checkbox",
      "aria-label": label,
      checked: chosen.has(id),
      change,
    });
    if (chosen.has(id)) chosen.set(id, box);
    return box;
  };
  return [{ name: "", value: () => "", cell }, compare];
}

function labelFilter(page: Page): HTMLElement {
  const input = h("input", {
    type: "search",
    placeholder: "Label, such as branch=main",
    "aria-label": "Label",
    value: page.settings.get("label") ?? "",
    change: () => (location.hash = hrefWith(page, { label: input.value.trim() })),
  });
  return input;
}

function runColumns(section: string, name: string): Column<Run>[] {
  return [
    {
      name,
      kind: "wide",
      value: titleOf,
      cell: (run) => link(href([section, run.id]), titleOf(run)),
    },
    {
      name: "Labels",
      kind: "wide",
      value: (run) => run.labels.map(({ key, value }) => `${key}=${value}`).join(" "),
      cell: (run) => labelsOf(run, section),
    },
    numbers("When", (run) => run.created_unix_ns, date),
    numbers("Took", (run) => run.duration_ns, duration),
  ];
}

function hitRate({ build }: Run): number {
  return build ? build.hit_count / (build.hit_count + build.miss_count + build.uncached_count) : 0;
}

export function showBuilds(page: Page): Promise<void> {
  const label = page.settings.get("label") ?? "";
  const [tick, compare] = comparer<Run>("builds");
  return showList<Run, "trace/ListRuns">(page, {
    title: "Builds",
    method: "trace/ListRuns",
    rowsOf: ({ runs }) => runs,
    query: { labels: ["build", label] },
    columns: [
      tick,
      ...runColumns("builds", "Command"),
      numbers("Commands", (run) => run.build?.command_count ?? 0),
      numbers("Hit rate", (run) => hitRate(run) || 0, percent),
      numbers("Saved", (run) => run.build?.time_saved_ns ?? 0, duration),
      { name: "Result", value: (run) => run.build?.exit_status ?? 0, cell: resultOf },
    ],
    tools: [labelFilter(page), compare],
    nothing: label
      ? empty(`No build has the label ${label}.`, `kiln build --label KEY=VALUE -- make`)
      : empty("No build has been recorded yet.", "kiln build -- make -j8"),
  });
}

export function showRuns(page: Page): Promise<void> {
  const label = page.settings.get("label") ?? "";
  return showList<Run, "trace/ListRuns">(page, {
    title: "Runs",
    method: "trace/ListRuns",
    rowsOf: ({ runs }) => runs,
    query: { labels: label },
    columns: [
      ...runColumns("runs", "Run"),
      { name: "Kind", value: (run) => (run.build ? "build" : (run.sources[0]?.format ?? "")) },
      numbers("Events or samples", (run) => run.total_events + run.total_samples),
      numbers("Threads", (run) => run.thread_count),
    ],
    tools: labelFilter(page),
    nothing: empty(
      label ? `No run has the label ${label}.` : "No run has been recorded yet.",
      "kiln trace record -- ./app",
    ),
  });
}

function stateOf({ is_live, killed_count }: Profile): HTMLElement {
  if (is_live) return badge("running", "accent");
  return killed_count ? badge(`${count(killed_count)} killed`, "bad") : badge("ended", "good");
}

export function showProfiles(page: Page): Promise<void> {
  const [tick, compare] = comparer<Profile>("heap");
  return showList<Profile, "heap/ListProfiles">(page, {
    title: "Heap profiles",
    method: "heap/ListProfiles",
    rowsOf: ({ profiles }) => profiles,
    query: {},
    columns: [
      tick,
      {
        name: "Command",
        kind: "wide",
        value: (profile) => profile.command,
        cell: (profile) => link(href(["heap", profile.id]), profile.command || profile.id),
      },
      { name: "Host", value: (profile) => profile.host },
      numbers("When", (profile) => profile.start_unix_ns, date),
      numbers("Processes", (profile) => profile.process_count),
      numbers("Peak", (profile) => profile.peak_bytes, bytes),
      numbers("Allocated", (profile) => profile.allocated_bytes, bytes),
      { name: "State", value: (profile) => stateOf(profile).textContent ?? "", cell: stateOf },
    ],
    tools: compare,
    nothing: empty("No heap profile has been recorded yet.", "kiln heap run -- ./app"),
  });
}
