"""The runner, in `kiln heap run` and through the C API. Its rule has unit tests of its own."""

import datetime
import gzip
import re
import subprocess
import xml.etree.ElementTree as xml

import pytest
from harness import RUNFILES, TIMEOUT, shares_indexes, wait_for
from heap_harness import EXACT, MEBIBYTE

pytestmark = shares_indexes

RUN = f"kiln heap run {EXACT} --check-interval-secs 1"
NAME = r"kiln-heap-(\d{4}-\d\d-\d\dT[\d:.]+Z)-(\d+)B\.txt"


def await_report(h, count):
    """Its path. The log names it when its files are whole."""

    def find():
        return re.findall("kiln: more is in (.*)", (h.w / "stderr").read_text())[count - 1 :]

    return h.w / wait_for(find, "a report")[0]


def await_size(h, mebibytes):
    """Earlier reports may be of the program's start."""
    count = 1
    while int(re.fullmatch(NAME, await_report(h, count).name)[2]) // MEBIBYTE != mebibytes:
        count += 1
    return count


def test_reports_follow_growth_and_shrinking(h):
    with h.obedient(f"{RUN} --") as process:
        process.tell("+20")
        count = await_size(h, 20)
        first = await_report(h, count)
        process.tell("+1")
        process.tell("+9")
        grown = await_report(h, count + 1)
        process.tell("-")
        shrunk = await_report(h, count + 2)
    reports = first, grown, shrunk
    assert [int(re.fullmatch(NAME, path.name)[2]) // MEBIBYTE for path in reports] == [20, 30, 21]
    assert first.parent == h.w.dir and not list(h.w.dir.glob("*.svg"))
    written = datetime.datetime.fromisoformat(re.fullmatch(NAME, first.name)[1])
    assert abs(written.timestamp() - first.stat().st_mtime) < TIMEOUT
    assert grown.read_text().startswith("30.0 MiB retained, +50.0% since the last report")
    assert "-30.0% since" in shrunk.read_text()
    for text in first.read_text(), (h.w / "stderr").read_text():
        assert re.search(r"20.0 MiB retained in 1 block\n +hoard\n +obey\n", text)


def test_the_options(h):
    flags = "--reporting-path 'new/my repörts' --expand-frames --gen-flamegraphs"
    flags += " --report-pct-change-trigger 200"
    with h.obedient(f"{RUN} {flags} --") as process:
        process.tell("+10")
        count = await_size(h, 10)
        process.tell("+19")
        process.tell("+2")
        report = await_report(h, count + 1)
    assert report.parent == h.w / "new/my repörts" and report.read_text().startswith("31.0 MiB")
    assert re.search(r"hoard at \S+hazards.c:\d+", report.read_text())
    assert "hoard (hazards.c:" in "".join(
        xml.parse(report.with_suffix(".svg")).getroot().itertext()
    )


def test_measuring_what_was_allocated(h):
    with h.obedient(f"{RUN} --measure-allocated-not-retained --") as process:
        process.tell("+1")
        count = await_size(h, 1)
        process.tell("=10000")
        report = await_report(h, count + 1)
    assert re.search(r"MiB allocated in \d+ blocks; .*\n +wander", report.read_text())
    assert int(re.fullmatch(NAME, report.name)[2]) // MEBIBYTE == 1


def test_it_starts_the_collector_again(h):
    with h.obedient(f"{RUN} --") as process:
        await_report(h, 1)
        h.w.kiln("down")
        process.tell("+5")
        await_size(h, 5)


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--check-interval-secs 0", "at least 1"),
        ("--reporting-path /dev/null/x", "--reporting-path /dev/null/x: Not a directory"),
        ("--sample-bytes 0", "at least 1"),
        ("--via ebpf --max-allocation 1G", "only watches"),
    ],
)
def test_mistakes_show_before_anything_runs(h, flags, words):
    assert words in h.error(f"run {flags} -- touch ran")
    assert list(h.w.dir.iterdir()) == [] and h.ids() == []


def test_report_on_a_program_that_was_only_preloaded(h):
    with h.obedient(f"env LD_PRELOAD={h.library}") as process, open(h.w / "stderr", "a") as log:
        runner = h.w.start("kiln heap report --check-interval-secs 1", stderr=log)
        process.tell("+50")
        wait_for(lambda: "hoard" in (h.w / "stderr").read_text(), "a report")
    assert runner.wait(TIMEOUT) == 0
    assert "has ended" in h.error("report")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_c_api(h, compiler):
    library = h.library.parent
    program = h.build(
        "linked.c", f"-I{RUNFILES} -L{library} -Wl,-rpath,{library} -lkiln_heap", compiler
    )
    h.w.env["PATH"] = "/usr/bin:/bin"
    with open(h.w / "stderr", "w") as log:
        process = h.w.start(str(program), stdin=subprocess.PIPE, stderr=log)
    profile_id = process.stdout.readline().decode().strip()
    assert profile_id, (h.w / "stderr").read_text()
    report = await_report(h, 1)
    assert process.communicate(b"\n", TIMEOUT) and process.returncode == 0
    assert report.parent == h.w / "deep/reports é" and report.with_suffix(".svg").exists()
    assert re.search(r"linked_leak at \S+linked.c", report.read_text())
    assert (h.w / "dump.folded").read_text().endswith(";main;linked_leak 50000\n")
    assert xml.parse(h.w / "dump.svg") and b"linked_leak" in gzip.decompress(
        (h.w / "dump").read_bytes()
    )
    assert "write to absent/dump" in (h.w / "stderr").read_text()
    h.w.env["PATH"] = f"{h.w.bin}:/usr/bin:/bin"
    profile = h.top(profile_id).only
    assert (profile.figures("linked_leak")[0], profile["refused_count"]) == (50000, 1)
    wait_for(
        lambda: profile_id.encode()
        not in h.w.must("sh -c 'cat /proc/[0-9]*/cmdline; true'").stdout,
        "the runner's end",
    )


def test_the_header_suits_old_c_and_cxx(h):
    header = RUNFILES / "services/heap/include/kiln/heap.h"
    for language in "gcc -xc -std=c99", "g++ -xc++ -std=c++11":
        h.w.must(f"{language} -Wall -Wextra -pedantic -Werror -fsyntax-only {header}")
