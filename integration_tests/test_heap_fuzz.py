"""libFuzzer on what kiln-heap reads, from the seeds that a real program leaves."""

import struct

import pytest
from harness import fuzz
from store_harness import decompress


def ledger(h):
    env = {"LD_PRELOAD": str(h.library), "KILN_HEAP_SAMPLE_BYTES": "1"}
    h.w.must(str(h.build("known.c")), env=env)
    (path,) = h.w.kiln_dir.glob("heap/sessions/*/*")
    with open(path, "rb") as file:
        head = file.read(16)
        return head + file.read(struct.unpack("<8xQ", head)[0] - 16)


def stored(h, area):
    """Without the blob store's head and checksum, its version, and its compression."""
    h.profile(h.build("known.c"))
    (path,) = h.w.kiln_dir.glob(f"heap/v1/profiles/objects/{area}/*")
    return decompress(path.read_bytes()[10:-16])


@pytest.mark.parametrize("target", ["ledger", "stacks", "processes"])
def test_no_input_breaks_the_reader(h, target):
    fuzz(h.w, "heap", target, ledger(h) if target == "ledger" else stored(h, target))
