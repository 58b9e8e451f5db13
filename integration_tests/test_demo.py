"""The steps of tools/demo, which check their own results."""

from harness import RUNFILES


def test_the_demo_hits_and_gives_the_bare_objects(w):
    done = w.must([RUNFILES / "tools/lib/demo.sh", w.dir], timeout=900)
    assert b"All 4 warm compiles hit, and every object equals" in done.stdout
