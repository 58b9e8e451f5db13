import type { PhaseProfile } from "protos/cache";
import { h } from "../lib/dom";
import { counted, duration } from "../lib/format";
import { columns, empty, meter } from "./parts";

type WithoutUnit<Field> = Field extends `${infer Name}_ns` ? Name : never;
type Phase = WithoutUnit<keyof PhaseProfile>;

const PHASES = {
  hit: {
    parse_args: "Parse arguments",
    build_context: "Identify the compiler",
    hash_source: "Hash the source",
    hash_headers: "Hash headers",
    depgraph_check: "Check dependencies",
    request_cache_lookup: "Look up the request",
    remote_wait: "Wait for the shared store",
    cross_root_validate: "Check other checkouts",
    artifact_lookup: "Find the result",
    write_output: "Write outputs",
    bookkeeping: "Bookkeeping",
  },
  miss: {
    compiler_exec: "Run the compiler",
    include_scan: "Scan includes",
    hash_all: "Hash inputs",
    artifact_store: "Store the result",
  },
} satisfies Record<string, Partial<Record<Phase, string>>>;

function bars(profile: PhaseProfile | null, kind: keyof typeof PHASES): HTMLElement {
  const runs = profile?.[`${kind}_count`];
  if (!runs) return empty(`No ${kind} yet.`);
  const mean = (phase: Phase) => profile[`${phase}_ns`] / runs;
  const parts = Object.entries(PHASES[kind]).map(([phase, name]) => ({
    name,
    ns: mean(phase as Phase),
  }));
  const rest = parts.reduce((left, { ns }) => left - ns, mean(`total_${kind}`));
  if (rest > 0) parts.push({ name: "Waiting, and the rest", ns: rest });
  const longest = Math.max(...parts.map(({ ns }) => ns));
  const rows = parts.map(({ name, ns }) => [
    h("span", "", name),
    meter(longest, [ns, kind]),
    h("span", "number", duration(ns)),
  ]);
  const over = counted(runs, kind, kind === "hit" ? "hits" : "misses");
  return h(
    "div",
    { "data-phases": kind },
    h("h3", "", `A ${kind} takes ${duration(mean(`total_${kind}`))} `, h("small", "muted", over)),
    h("div", "bars", rows),
  );
}

/** The mean time of each phase of a hit and of a miss. */
export function phases(profile: PhaseProfile | null): HTMLElement {
  return columns(bars(profile, "hit"), bars(profile, "miss"));
}
