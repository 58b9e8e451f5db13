import type { Child } from "../lib/dom";
import { bytes, count, counted, duration, percent } from "../lib/format";
import { card, facts } from "../widgets/parts";
import type { BuildReport } from "./build_parts";

function entries(number: number, size: number): string {
  return `${counted(number, "entry", "entries")}, ${bytes(size)}`;
}

/** What a build asked of the shared store, if it had one. */
export function storeCard({ run }: BuildReport): Child {
  const use = run.build.store_use;
  if (!use) return undefined;
  const hasPrefetch = use.prefetched_count > 0;
  const used = entries(use.prefetch_used_count, use.prefetch_used_bytes);
  return card(
    "Shared store",
    facts(
      ["Waited", `${duration(use.wait_ns)}, summed over the commands`],
      ["Hits", `${count(use.hit_count)} of ${counted(use.lookup_count, "look-up")}`],
      ["Ran without asking", use.skipped_count > 0 && counted(use.skipped_count, "command")],
      ["Downloaded", bytes(use.download_bytes)],
      ["Uploaded", bytes(use.upload_bytes)],
      ["Prefetched", hasPrefetch ? entries(use.prefetched_count, use.prefetched_bytes) : "nothing"],
      [
        "Used of that",
        hasPrefetch && `${used} (${percent(use.prefetch_used_count / use.prefetched_count)})`,
      ],
    ),
  );
}
