import type { Instance } from "protos/gateway";
import type { Blob, GetStatsResponse as GpuStats, Reservation } from "protos/gpu";
import { apiUrl, get, getJson } from "../api/client";
import { type Child, fill, h, successor } from "../lib/dom";
import { bytes, count, counted, duration } from "../lib/format";
import type { Page } from "../lib/route";
import { tintOf } from "../lib/theme";
import {
  badge,
  button,
  card,
  columns,
  empty,
  figures,
  heading,
  later,
  meter,
  notice,
} from "../widgets/parts";
import { type Column, Table, numbers } from "../widgets/table";
import { type Range, type Span, Timeline } from "../widgets/timeline";
import { follow, isUp } from "./live";

/** Of the trace event format, in which the lanes are exported. */
interface TraceEvent {
  ph: string;
  tid: number;
  name: string;
  ts: number;
  dur: number;
  args?: { name?: string; bytes?: number };
}

const RESERVATION_COLUMNS: Column<Reservation>[] = [
  { name: "Job", kind: "wide", value: (row) => row.label },
  {
    name: "State",
    value: (row) => +row.is_admitted,
    cell: (row) => (row.is_admitted ? badge("running", "good") : badge("waiting", "miss")),
  },
  numbers("Size", (row) => row.size_bytes, bytes),
  numbers("For", (row) => row.age_ns, duration),
];

const BLOB_COLUMNS: Column<Blob>[] = [
  { name: "Digest", kind: "code", value: (row) => row.digest },
  {
    name: "State",
    value: (row) => (row.is_pinned ? "pinned" : row.is_in_use ? "in use" : "evictable"),
  },
  numbers("Size", (row) => row.size_bytes, bytes),
  numbers("Hits", (row) => row.hit_count),
  numbers("Idle", (row) => row.idle_ns, duration),
];

function memory(gpu: GpuStats): Child {
  const buffers = Math.max(
    gpu.budget_bytes - gpu.free_bytes - gpu.reserved_bytes - gpu.blob_bytes,
    0,
  );
  const parts: [number, string, string][] = [
    [gpu.reserved_bytes, "series-0", "reserved"],
    [gpu.blob_bytes, "series-1", "in blobs"],
    [buffers, "series-2", "in other buffers"],
    [gpu.free_bytes, "line", "free"],
  ];
  return [
    figures(
      ["Free", bytes(gpu.free_bytes), `of ${bytes(gpu.budget_bytes)}`],
      ["In buffers", bytes(gpu.live_bytes), `at most ${bytes(gpu.peak_bytes)}`],
      ["Uploaded", bytes(gpu.uploaded_bytes), `${bytes(gpu.downloaded_bytes)} downloaded`],
      ["Blob hits", count(gpu.blob_hit_count), counted(gpu.blob_count, "blob")],
      ["Sessions", count(gpu.session_count), counted(gpu.submissions, "submission")],
    ),
    card(
      "Memory",
      meter(gpu.budget_bytes, ...parts.map(([size, color]): [number, string] => [size, color])),
      h(
        "div",
        "row",
        parts.map(([size, color, name]) => badge(`${bytes(size)} ${name}`, color)),
      ),
    ),
  ];
}

async function lanes(instance: string, signal: AbortSignal): Promise<Child> {
  const file = await getJson(apiUrl("gpu/ExportTrace", { instance }), signal);
  const { traceEvents } = file as { traceEvents: TraceEvent[] };
  const work = traceEvents.filter(({ ph }) => ph === "X");
  if (!work.length) return empty("The lanes have done nothing yet.", "kiln gpu put FILE");
  const first = work.reduce((least, { ts }) => Math.min(least, ts), Infinity);
  const spans = work.map(({ name, ts, dur }, id): Span => {
    const start = 1000 * (ts - first);
    return { start, end: start + 1000 * dur, depth: 0, name, color: tintOf(name), id };
  });
  const tracks = traceEvents
    .filter(({ ph, name }) => ph === "M" && name === "thread_name")
    .map(({ tid, args }) => ({
      name: args?.name ?? "",
      spans: spans.filter(({ id }) => work[id]?.tid === tid),
    }));
  const whole: Range = [0, spans.reduce((last, { end }) => Math.max(last, end), 0)];
  const describe = ({ name, start, end, id }: Span) => [
    name,
    duration(end - start),
    work[id]?.args?.bytes ? bytes(work[id].args.bytes) : "",
  ];
  return new Timeline({ label: "Work by lane", whole, tracks, describe }, signal).element;
}

async function deviceName(instance: string, signal: AbortSignal): Promise<Child> {
  const { devices, problem } = await get("gpu/GetInfo", { instance }, signal);
  const device = devices.find(({ is_in_use }) => is_in_use);
  if (!device) return empty(problem, "kiln gpu info");
  return h("p", "muted", `${device.name} · ${device.kind} · ${device.driver}`);
}

function lanesCard(page: Page, instance: string): HTMLElement {
  const content = h("div");
  const nextSignal = successor(page.signal);
  const load = () => {
    const signal = nextSignal();
    fill(content, later(signal, lanes(instance, signal)));
  };
  load();
  const href = apiUrl("gpu/ExportTrace", { instance });
  const download = h("a", { class: "button", href, download: true }, "Download");
  return card("Lanes", content, h("div", "row", button("Refresh", load), download));
}

/** A table, or what to run while it has no rows. Returns it, and what gives it its rows. */
function listCard<Row>(
  title: string,
  all: Column<Row>[],
  nothing: HTMLElement,
): [HTMLElement, (rows: Row[]) => void] {
  const table = new Table(all, [], { pageSize: 10 });
  const set = (rows: Row[]) => {
    table.set(rows);
    table.element.hidden = !(nothing.hidden = rows.length > 0);
  };
  return [card(title, table.element, nothing), set];
}

/** One instance's part of the page, and what brings it up to date. */
function panel(page: Page, { address, server }: Instance): [HTMLElement, (now: Instance) => void] {
  const [trouble, top, device] = [h("div", "stack"), h("div", "stack"), h("div", "stack")];
  const [jobs, setJobs] = listCard(
    "Reservations",
    RESERVATION_COLUMNS,
    empty("No job holds or awaits memory.", "kiln gpu run --reserve 1G -- ./test"),
  );
  const [blobs, setBlobs] = listCard(
    "Resident blobs",
    BLOB_COLUMNS,
    empty("No blob is resident.", "kiln gpu put FILE"),
  );
  const name = h("div", "stack");
  const update = (instance: Instance) => {
    const gpu = instance.stats?.gpu;
    fill(trouble, !isUp(instance) && notice(instance.error));
    if (gpu && !name.firstChild) fill(name, later(page.signal, deviceName(address, page.signal)));
    if (!gpu?.budget_bytes) return [top, device].forEach((part) => fill(part));
    if (!device.firstChild) fill(device, columns(jobs, blobs), lanesCard(page, address));
    fill(top, memory(gpu));
    setJobs(gpu.reservations);
    setBlobs(instance.blobs);
  };
  const title = h("h2", "", server ? `${server.host} (${address})` : address);
  return [h("section", "stack", h("div", "", title, name), trouble, top, device), update];
}

export function showGpu(page: Page): void {
  const panels = new Map<string, ReturnType<typeof panel>>();
  const all = h("div", "stack");
  const nothing = h(
    "div",
    { class: "card", hidden: true },
    empty("No GPU service is running.", "kiln up"),
  );
  const mark = follow(page, ({ instances }) => {
    const gpus = instances.filter(({ service }) => service === "gpu");
    nothing.hidden = gpus.length > 0;
    for (const [address, [element]] of panels)
      element.hidden = !gpus.some((gpu) => gpu.address === address);
    for (const instance of gpus) {
      const [element, update] = panels.get(instance.address) ?? panel(page, instance);
      if (!element.parentNode) all.append(element);
      panels.set(instance.address, [element, update]);
      update(instance);
    }
  });
  fill(page.root, heading("GPU", "Each device's memory, and who has it", mark), nothing, all);
}
