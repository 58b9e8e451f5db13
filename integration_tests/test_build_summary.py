"""The report of `kiln build` in the summary of a CI job."""

import os
import re

import pytest
from build_harness import build

WARNING = b"the report was not added to the job's summary"


@pytest.fixture
def summary(w):
    w.write("a.c", "int a;")
    w.env["GITHUB_STEP_SUMMARY"] = str(w.root / "summary.md")
    return w.root / "summary.md"


def split_at_code_blocks(markdown):
    """Gives the lines outside the blocks that are not empty, and the text of each block."""
    outside, blocks, fence = [], [], None
    for line in markdown.splitlines():
        if fence and re.fullmatch(f" {{0,3}}{fence}`* *", line):
            fence = None
        elif fence:
            blocks[-1] += f"{line}\n"
        elif line.startswith("```"):
            fence = re.match("`+", line)[0]
            blocks.append("")
        elif line:
            outside.append(line)
    assert not fence
    return outside, blocks


def test_each_build_appends_its_report_as_text(w, summary):
    summary.write_text("Earlier, with no newline")
    first = build(w, "gcc -c a.c")
    assert w.run("kiln build -- sh -c 'gcc -c a.c; exit 3'").returncode == 3
    w.must("kiln build --quiet -- gcc -c a.c")
    outside, blocks = split_at_code_blocks(summary.read_text())
    assert outside == ["Earlier, with no newline", *["### Kiln's build report"] * 2]
    assert blocks[0].startswith("$ gcc -c a.c\nkiln: the build took")
    assert first.id in blocks[0] and "misses: 1" in blocks[0]
    assert "failed with status 3" in blocks[1] and "Hits: 1" in blocks[1]


def test_names_stay_text(w, summary):
    name = b"x\n````\n# [a](b) <img>\xff.c"
    (w / os.fsdecode(name)).write_text("int x;")
    w.must(["kiln", "build", "--", "gcc", "-c", os.fsdecode(name)])
    text = summary.read_bytes().decode()
    outside, (block,) = split_at_code_blocks(text)
    assert outside == ["### Kiln's build report"]
    assert "gcc x?````?# [a](b) <img>" in block and "\n`````text\n" in text


def test_secrets_are_masked_even_where_the_build_clears_its_environment(w, summary):
    w.write("plum-7391-quince.c", "int x;")
    script = "env -i /usr/bin/gcc -B/usr/bin -DAPI_KEY=fig-5120 -c $DEPLOY_TOKEN.c"
    w.must(["kiln", "build", "--", "sh", "-c", script], env={"DEPLOY_TOKEN": "plum-7391-quince"})
    text = summary.read_text()
    assert "gcc ***.c" in text and "plum" not in text and "fig-5120" not in text


def test_a_summary_near_the_limit_is_left_alone(w, summary):
    summary.write_bytes(b"x" * (2**20 - 100))
    assert b"limit of 1 MiB" in w.must("kiln build -- true").stderr
    assert summary.stat().st_size == 2**20 - 100


def test_half_a_report_is_taken_back(w, summary):
    summary.write_bytes(b"x" * 499_950)
    w.must("kiln build --quiet -- true")
    assert WARNING in w.must("prlimit --fsize=500000 kiln build -- true").stderr
    assert summary.stat().st_size == 499_950


def test_a_summary_that_cannot_be_written_costs_only_a_warning(w):
    os.mkfifo(w / "pipe")
    for path in "absent/summary.md", ".", "pipe", "/dev/full":
        done = w.must("kiln build -- true", env={"GITHUB_STEP_SUMMARY": path})
        assert WARNING in done.stderr and b"the build took" in done.stderr
    assert WARNING not in w.must("kiln build -- true", env={"GITHUB_STEP_SUMMARY": ""}).stderr
