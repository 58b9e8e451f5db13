import type { Instance, Overview, Stats } from "protos/gateway";
import { fill, h } from "../lib/dom";
import { bytes, count, counted, duration, orDash, percent, word } from "../lib/format";
import { type Page, href } from "../lib/route";
import { Chart, type Series } from "../widgets/chart";
import {
  badge,
  card,
  columns,
  empty,
  facts,
  figures,
  heading,
  link,
  meter,
} from "../widgets/parts";
import { phases } from "../widgets/phases";
import { type Column, Table, numbers } from "../widgets/table";
import { follow, isUp } from "./live";

const HEALTH_COLORS: Record<string, string> = { up: "good", slow: "miss", down: "bad" };
const MAX_POINTS = 300;

const INSTANCE_COLUMNS: Column<Instance>[] = [
  { name: "Service", value: (row) => row.service },
  { name: "Address", value: (row) => row.address },
  {
    name: "Health",
    value: (row) => word(row.health),
    cell: (row) => badge(word(row.health), HEALTH_COLORS[word(row.health)] ?? "muted"),
  },
  {
    name: "Host or trouble",
    kind: "wide",
    value: ({ error, server }) => error || `${server?.host} · version ${server?.version}`,
  },
  numbers("Answer", (row) => row.latency_ns, duration),
  numbers("Memory", (row) => row.server?.resident_bytes ?? 0, orDash(bytes)),
  numbers("Up for", (row) => row.server?.uptime_ns ?? 0, orDash(duration)),
];

function outcomes({ phase_profile, uncached_count }: Overview): number[] {
  return [phase_profile?.hit_count ?? 0, phase_profile?.miss_count ?? 0, uncached_count];
}

function headline(overview: Overview): HTMLElement {
  const [hits = 0, misses = 0, uncached = 0] = outcomes(overview);
  const { instances, visitors } = overview;
  const up = instances.filter(isUp).length;
  const visits = visitors?.build_count
    ? `with ${counted(visitors.build_count, "build")} from ${counted(visitors.machine_count, "other machine")}`
    : "";
  return figures(
    ["Hit rate", percent(Number(overview.hit_rate)), counted(hits, "hit")],
    ["Time saved", duration(overview.time_saved_ns), "of compiling"],
    ["Misses", count(misses), `and ${count(uncached)} uncached`],
    ["Compiles", count(hits + misses + uncached), visits],
    ["Instances up", `${up} of ${instances.length}`],
  );
}

function usage(size: number, limit: number): HTMLElement {
  const text = limit ? `${bytes(size)} of ${bytes(limit)}` : bytes(size);
  return h("div", "usage", h("strong", "", text), meter(limit, [size, "accent"]));
}

function storage({ cache, store }: Partial<Stats>): HTMLElement[] {
  const lookups = store ? store.action_hit_count + store.action_miss_count : 0;
  return [
    card(
      "Caches",
      cache
        ? [
            usage(cache.size_bytes, cache.max_size_bytes),
            facts(["Hits from the store", count(cache.remote_hit_count)]),
          ]
        : empty("No cache answers.", "kiln up"),
    ),
    card(
      "Store",
      store
        ? [
            usage(store.size_bytes, store.max_size_bytes),
            facts(
              ["Hit rate", `${percent(store.action_hit_count / lookups)} of ${count(lookups)}`],
              ["Read", bytes(store.read_bytes)],
              ["Written", bytes(store.written_bytes)],
            ),
          ]
        : empty("No store answers.", "kiln up"),
    ),
  ];
}

function gpuCard({ gpu }: Partial<Stats>): HTMLElement {
  if (!gpu?.budget_bytes) return card("GPU", empty("No device is in use.", "kiln gpu info"));
  const waiting = gpu.reservations.filter((reservation) => !reservation.is_admitted).length;
  return card(
    "GPU",
    usage(gpu.budget_bytes - gpu.free_bytes, gpu.budget_bytes),
    facts(
      ["Reserved", bytes(gpu.reserved_bytes)],
      ["Jobs waiting", count(waiting)],
      ["Resident blobs", count(gpu.blob_count)],
    ),
  );
}

function recordings({ trace, heap }: Partial<Stats>): HTMLElement {
  return card(
    "Traces and heap",
    facts(
      ["Runs", trace && link(href(["runs"]), count(trace.run_count))],
      ["Their size", trace && bytes(trace.run_bytes)],
      ["Heap profiles", heap && link(href(["heap"]), count(heap.profile_count))],
      ["Their size", heap && bytes(heap.profile_bytes)],
      ["Killed processes", heap && count(heap.killed_process_count)],
    ),
    !trace && !heap && empty("Neither service answers.", "kiln up"),
  );
}

/** Returns what takes each overview. The totals jump as instances come and go, which is no activity. */
function activity(chart: Chart): (overview: Overview) => void {
  const series: Series[] = ["hit", "miss", "uncached"].map((color, i) => {
    return { name: ["Hits", "Misses", "Uncached"][i] ?? "", color, x: [], y: [] };
  });
  const members = ({ instances }: Overview) => instances.filter(isUp).length;
  let last: Overview | undefined;
  return (overview) => {
    const before = last && members(last) === members(overview) ? last : overview;
    const seconds = (overview.unix_ns - before.unix_ns) / 1e9 || 1;
    series.forEach((line, i) => {
      const growth = (outcomes(overview)[i] ?? 0) - (outcomes(before)[i] ?? 0);
      line.x = [...line.x.slice(-MAX_POINTS), overview.unix_ns / 1e9];
      line.y = [...line.y.slice(-MAX_POINTS), Math.max(growth, 0) / seconds];
    });
    last = overview;
    chart.set(series);
  };
}

/** Leaves alone what has not changed, and with it the focus and any selected text. */
function refresh(element: HTMLElement, content: HTMLElement): void {
  if (!element.firstChild?.isEqualNode(content)) fill(element, content);
}

export function showOverview(page: Page): void {
  const [top, profile, services] = [h("div"), h("div"), h("div")];
  const formatY = (rate: number) => `${+rate.toFixed(1)}/s`;
  const chart = new Chart({ label: "Compiles a second", formatY, height: 130 }, page.signal);
  const plot = activity(chart);
  const instances = new Table(INSTANCE_COLUMNS);
  const mark = follow(page, (overview) => {
    const totals = overview.totals ?? {};
    refresh(top, headline(overview));
    refresh(
      profile,
      outcomes(overview).some(Boolean)
        ? phases(overview.phase_profile)
        : empty("Nothing has been compiled yet.", "kiln build -- make -j8"),
    );
    refresh(services, columns(storage(totals), gpuCard(totals), recordings(totals)));
    plot(overview);
    instances.set(overview.instances);
  });
  fill(
    page.root,
    heading("Overview", "All instances, added up", mark),
    top,
    card("Where a compile's time goes", profile),
    services,
    card("Compiles a second", chart.element),
    card("Instances", instances.element),
  );
}
