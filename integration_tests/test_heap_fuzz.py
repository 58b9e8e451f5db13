"""libFuzzer on what kiln-heap reads, from the seeds that a real program leaves."""

import re
import struct
import subprocess

import pytest
from harness import FULL, RUNFILES
from store_harness import decompress

FUZZER = RUNFILES / "services/heap/fuzz/fuzzer"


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
    (h.w / "corpus").mkdir()
    (h.w / "corpus/seed").write_bytes(ledger(h) if target == "ledger" else stored(h, target))
    options = f"--target={target} -seed=1 -runs={100_000 if FULL else 4000} -timeout=60 corpus"
    done = subprocess.run([FUZZER, *options.split()], cwd=h.w.dir, capture_output=True)
    report = done.stderr.decode(errors="replace")
    assert done.returncode == 0, report[-6000:]
    first, last = (int(re.search(rf"{word} +cov: (\d+)", report)[1]) for word in ("INITED", "DONE"))
    assert 40 < first < last
