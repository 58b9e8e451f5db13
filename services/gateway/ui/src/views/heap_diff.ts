import type { Profile, StackChange } from "protos/heap";
import { get, requireFields } from "../api/client";
import { fill, h } from "../lib/dom";
import { bytes, date, signed } from "../lib/format";
import { type Page, href, hrefWith } from "../lib/route";
import { Flame, FlameNode } from "../widgets/flame";
import { badge, card, empty, figures, heading, link } from "../widgets/parts";
import { type Column, Table, numbers } from "../widgets/table";
import { isOfMappings, measureTabs, namesOf, viewIn } from "./heap_parts";

const change = (size: number) => signed(size, bytes);

const COLUMNS: Column<StackChange>[] = [
  {
    name: "Stack, from the innermost call",
    kind: "code",
    value: (row) => namesOf(row.frames).reverse().join(" ← "),
  },
  numbers("Before", (row) => row.base_bytes, bytes),
  numbers("After", (row) => row.bytes, bytes),
  numbers("Change", (row) => row.change_bytes, change),
  numbers(
    "Sampling error",
    (row) => row.error_bytes,
    (size) => `±${bytes(size)}`,
  ),
];

/** A stack is as wide as the greater of its two sizes, so that one which has gone still shows. */
function flameOf(page: Page, changes: StackChange[]): HTMLElement {
  const root = new FlameNode();
  for (const { frames, base_bytes, bytes, change_bytes } of changes)
    root.add(namesOf(frames), Math.max(base_bytes, bytes), change_bytes);
  const color = ({ change, value }: FlameNode) =>
    Math.abs(change) < value / 20 ? "plain" : change > 0 ? "grew" : "hit";
  const detail = (node: FlameNode) => change(node.change);
  return new Flame(root, { format: bytes, color, detail }, page).element;
}

export async function showHeapDiff(page: Page): Promise<void> {
  const [, base_profile_id = "", , profile_id = ""] = page.parts;
  const query = {
    base_profile_id,
    profile_id,
    ...viewIn(page),
    is_of_mappings: isOfMappings(page),
  };
  const answer = await get("heap/Diff", { ...query, limit: 5000 }, page.signal);
  const diff = requireFields(answer, "base_profile", "profile");
  const named = ({ id, command }: Profile) => link(href(["heap", id]), command || id);
  const table = new Table(COLUMNS, diff.changes, { pageSize: 25, page });
  const swapped = ["heap", profile_id, "vs", base_profile_id];
  const legend = h("div", "row", badge("grew", "grew"), badge("shrank", "hit"));
  fill(
    page.root,
    heading(
      "Two heap profiles",
      [named(diff.base_profile), "→", named(diff.profile)],
      h("a", { class: "button", href: hrefWith({ ...page, parts: swapped }, {}) }, "Swap"),
    ),
    figures(
      ["Before", bytes(diff.base_bytes), date(diff.base_profile.start_unix_ns)],
      ["After", bytes(diff.bytes), date(diff.profile.start_unix_ns)],
      ["Change", change(diff.bytes - diff.base_bytes), `±${bytes(diff.error_bytes)} from sampling`],
    ),
    card(
      "Flame graph",
      measureTabs(page),
      diff.changes.length ? [flameOf(page, diff.changes), legend] : empty("No stack changed."),
    ),
    diff.changes.length > 0 && card("What changed", table.element),
  );
}
