"""The steps of tools/demo, which check their own results."""

from harness import FULL, RUNFILES


def test_the_demo_hits_and_gives_the_bare_objects(w):
    flags, count = ([], 4) if FULL else (["-DBUILD_GMOCK=OFF"], 2)
    done = w.must([RUNFILES / "tools/lib/demo.sh", w.dir, *flags], timeout=900)
    assert f"All {count} warm compiles hit, and every object equals" in done.stdout.decode()
