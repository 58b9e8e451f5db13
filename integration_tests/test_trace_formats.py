"""Made-up recordings: the versions of each format, and files that are cut off, wrong or damaged."""

import gzip
import json
import os
import pty
import random
import re
import struct
from collections import Counter

import pytest
from store_harness import compress
from trace_harness import (
    CHROME,
    ENTER,
    EXIT,
    PERF_SCRIPT,
    Event,
    as_imported,
    fdr_log,
    perf_data,
    perf_mapping,
    perf_record,
    perf_sample,
    perf_side,
    random_events,
    totals_of,
    xray_log,
)

EVENTS = random_events(random.Random(1), 300)
BY_THREAD = [[event for event in EVENTS if event.thread == id] for id in (102, 100, 101)]
PERF_RECORDS = [perf_mapping(1, 0x1000, "/gone/shop")]
PERF_RECORDS += [perf_sample(time, [0x1010, 0x1020]) for time in range(2, 102)]
FILES = {
    "xray-basic": xray_log(EVENTS),
    "xray-fdr": fdr_log(BY_THREAD),
    "perf": perf_data(PERF_RECORDS),
    "perf-script": PERF_SCRIPT.encode() * 9,
    "chrome": CHROME.encode(),
}


def size_of(run):
    return run["total_events"] + run["total_samples"]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_basic_logs_of_each_version(t, version):
    run = t.take_bytes(xray_log(sum(BY_THREAD, []), version))
    assert t.events(run) == as_imported(EVENTS)


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_fdr_logs_of_each_version_with_their_buffers_in_any_order(t, version):
    late = Event(EVENTS[-1].time + 2**33, 101, 1, ENTER)
    buffers = [BY_THREAD[0][50:], BY_THREAD[1], BY_THREAD[0][:50], BY_THREAD[2] + [late]]
    assert t.events(t.take_bytes(fdr_log(buffers, version))) == as_imported(EVENTS + [late])


def test_ticks_are_scaled_exactly(t):
    start, rate, spans = 2**63 + 12345, 2_994_374_000, [0, 3, 2**40 + 1, 2**60 + 7]
    log = xray_log([(start + span, 1, 1, ENTER) for span in spans], ticks_per_second=rate)
    assert [e.time for e in t.events(t.take_bytes(log))] == [s * 10**9 // rate for s in spans]


@pytest.mark.parametrize("cap", [1, 2, 4096, 9999, 10000])
def test_a_cap_drops_the_latest_events_of_all_threads(t, cap):
    events = random_events(random.Random(2), 10000, threads=2)
    log = xray_log(sorted(events, key=lambda event: event.thread))
    run, kept = t.take_bytes(log, f"--max-events {cap}"), as_imported(events)[:cap]
    assert t.events(run) == kept
    top = t.json(f"top {run['id']}")
    assert (top["total_events"], top["truncated"]) == (cap, cap < 10000)
    assert (top["duration_ns"], top["threads"]) == (
        kept[-1].time,
        list({e.thread: 0 for e in kept}),
    )


def test_a_cap_drops_the_latest_samples(t):
    run = t.take_bytes(perf_data(PERF_RECORDS[::-1]), "--max-events 10")
    assert (run["total_samples"], run["truncated"], run["duration_ns"]) == (10, True, 9)


def test_trace_events(t):
    run = t.take_bytes(CHROME.encode())
    expected = {"parent": [1, 8000, 10000], "child é": [1, 2000, 2000], "read": [1, 10000, 10000]}
    assert (totals_of(t.rows(run)), run["warnings"]) == (expected, [])
    assert t.events(run)[1] == (1500, 2, "child é", ENTER)
    assert [row["name"] for row in t.json(f"events {run['id']}")["threads"]] == ["worker", "io"]


def test_trace_events_that_overlap_or_are_no_calls_are_warned_of(t):
    events = [{"ph": "X", "ts": ts, "dur": 5, "name": name} for ts, name in ((0, "a"), (3, "b"))]
    run = t.take_bytes(json.dumps(events + [{"ph": "i", "ts": 1}]).encode())
    assert totals_of(t.rows(run)) == {"a": [1, 3000, 5000], "b": [1, 2000, 2000]}
    assert re.search("overlap .*: 1.*no calls .*: 1", "".join(run["warnings"]))


def test_clangs_time_trace_has_its_calls_and_not_its_sums(t):
    t.w.write("small.c", "#include <stdio.h>", "int main() { return 0; }")
    t.w.must("clang -c -ftime-trace -ftime-trace-granularity=0 small.c")
    written = json.loads((t.w / "small.json").read_text())["traceEvents"]
    names = Counter(event["name"] for event in written if event["ph"] == "X")
    assert names["Total Source"] == 1
    expected = {name: count for name, count in names.items() if not name.startswith("Total ")}
    assert t.calls(t.take("small.json")) == expected


def test_later_clangs_write_a_source_as_two_events(t):
    marks = (("b", 2), ("e", 3), ("b", 1), ("e", 6))
    events = [{"ph": phase, "ts": ts, "name": "Source", "id": 0} for phase, ts in marks]
    run = t.take_bytes(json.dumps(events + [{"ph": "X", "ts": 0, "dur": 9, "name": "F"}]).encode())
    assert (t.stacks(run), run["warnings"]) == (
        {"F": 4000, "F;Source": 4000, "F;Source;Source": 1000},
        [],
    )


def test_a_kernel_without_a_build_id_is_explained(t):
    mapping = perf_mapping(1, 0x1000, "[vdso]")
    (warning,) = t.take_bytes(perf_data([mapping, perf_sample(2, [0x1010])]))["warnings"]
    assert "--buildid-mmap" in warning


def test_the_text_of_perf_script(t):
    run = t.take_bytes(PERF_SCRIPT.encode())
    assert t.stacks(run) == {
        "main;shop::Bag<int>::operator()(int) const;shop::sum(int)": 1000,
        "main;[libc.so.6]": 3000,
    }
    assert t.json(f"top {run['id']}")["threads"] == [13, 14]


@pytest.mark.parametrize("piped, attribute_bytes", [(False, 64), (False, 200), (True, 136)])
def test_perf_records_apply_in_time_order(t, piped, attribute_bytes):
    records = [
        perf_sample(9, [0x1010], process=8, period=1),
        perf_sample(5, [0x1010], process=8, period=20),
        perf_sample(7, [0x1010], process=8, period=300),
        perf_mapping(8, 0x1000, "/gone/second", process=8),
        perf_side(3, 6, struct.pack("<II", 8, 8) + b"second\0", process=8, misc=1 << 13),
        perf_side(7, 4, struct.pack("<IIIIQ", 8, 7, 8, 7, 4)),
        # A return address just past the end is still in the caller.
        perf_sample(3, [0x5000, 0x2000], period=4000),
        perf_mapping(1, 0x1000, "/gone/first"),
        perf_mapping(2, 0x5000, "/gone/library"),
        perf_side(2, 3, struct.pack("<QQ", 0, 17)),
    ]
    run = t.take_bytes(perf_data(records, piped, attribute_bytes))
    expected = {"[second]": 1, "[first]": 20, "[unknown]": 300, "[first];[library]": 4000}
    assert (t.stacks(run), run["lost_count"]) == (expected, 17)
    assert re.search("lost: 17.*not found.*first, library, second", "".join(run["warnings"]))


@pytest.mark.parametrize("kind", [81, 83])
def test_perf_records_cross_the_compressed_ones(t, kind):
    packed = compress(b"".join(PERF_RECORDS))
    pieces = [packed[at : at + 40] for at in range(0, len(packed), 40)]
    bodies = [struct.pack("<Q", len(piece)) * (kind == 83) + piece for piece in pieces]
    records = [struct.pack("<IHH", kind, 0, 8 + len(body)) + body for body in bodies]
    assert t.stacks(t.take_bytes(perf_data(records))) == {"[shop];[shop]": 100000}


def test_a_file_of_a_killed_perf_gives_its_samples(t):
    run = t.take_bytes(FILES["perf"][:48] + bytes(8) + FILES["perf"][56:])
    assert run["total_samples"] == 100 and "perf was killed" in run["warnings"][0]


@pytest.mark.parametrize("format", FILES)
def test_formats_are_told_by_content_also_when_compressed(t, format):
    content = FILES[format]
    plain = t.take_bytes(content)
    assert plain["sources"] == [{"name": "made", "format": format, "size_bytes": len(content)}]
    for pack in gzip.compress, compress:
        run = t.take("-", input=pack(content[:99]) + pack(content[99:]))
        assert t.rows(run) == t.rows(plain)


@pytest.mark.parametrize("format", ["perf-script", "chrome"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_may_come_from_windows(t, format, encoding):
    changed = FILES[format].decode().replace("\n", "\r\n").rstrip().encode(encoding)
    run = t.take_bytes(changed)
    assert (t.rows(run), run["warnings"]) == (t.rows(t.take_bytes(FILES[format])), [])


@pytest.mark.parametrize("format", FILES)
def test_a_cut_off_file_gives_what_it_holds_with_a_warning(t, format):
    whole = size_of(t.take_bytes(FILES[format]))
    for content in FILES[format], gzip.compress(FILES[format], 0):
        run = t.take_bytes(content[: len(content) * 2 // 3 + 1])
        assert whole // 3 <= size_of(run) < whole
        assert re.search(r"made: is cut off; it was read up to byte \d+", "".join(run["warnings"]))


def patched(format, offset, content):
    return FILES[format][:offset] + content + FILES[format][offset + len(content) :]


WRONG = {
    "the file is empty": b"",
    "at byte 0: no XRay log, perf.data": b"Dear diary,\n",
    "at byte 20: the file ends within an XRay header": FILES["xray-basic"][:20],
    "at byte 8: an XRay header gives a clock of 0": patched("xray-basic", 8, bytes(8)),
    "at byte 96: an XRay record has the type 9": patched("xray-basic", 96, b"\x09"),
    "at byte 32: a record has the function id 0": xray_log([(1, 1, 0, EXIT)]),
    "at byte 48: a record has the unknown kind 60": patched("xray-fdr", 48, b"\x79"),
    "at byte 0: perf.data from a big-endian": patched("perf", 0, b"2ELIFREP"),
    "at byte 24: the list of events": patched("perf", 28, b"\x01"),
    "at byte 248: a record's type or size": patched("perf", 254, bytes(2)),
    "at byte 248: a record is too short": perf_data([perf_record(9, bytes(8))]),
    "at byte 248: a compressed record is not zstd": perf_data([perf_record(81, b"nonsense")]),
    f"at byte {len(PERF_SCRIPT)}: line 11 is neither": PERF_SCRIPT.encode() + b"oops\n",
    "line 1 ends with CR alone": PERF_SCRIPT[11:].replace("\n", "\r").encode(),
    "at byte 11: a key should stand here": b'[{"ph":"B",,}]',
    "at byte 16: a time should be a number": b'[{"ph":"B","ts":"soon"}]',
    'at byte 1: an event of the phase X has no "ts"': b'[{"ph":"X"}]',
    'without an array "traceEvents"': b'{"name": "a package"}',
    "nested more than 512 deep": b'{"a":' + b"[" * 100000,
    "at byte 10: the compressed file is cut off before any": gzip.compress(b"[]")[:10],
    "damaged gzip data near byte": gzip.compress(FILES["perf"])[:-8] + b"12345678",
}


@pytest.mark.parametrize("words", WRONG)
def test_a_wrong_file_is_refused_with_the_cause_and_the_offset(t, words):
    before = t.json("stats")["run_count"]
    message = t.refusal(WRONG[words])
    assert message.startswith("kiln trace import: made: ") and words in message
    assert t.json("stats")["run_count"] == before


def test_wrong_arguments_are_named(t):
    t.w.write("events.json", CHROME), t.w.write("samples.txt", PERF_SCRIPT)
    assert "both samples and events" in t.error("import events.json samples.txt")
    assert "absent: No such file" in t.error("import events.json absent")
    assert ".: Is a directory" in t.error("import .")
    assert "name the files" in t.error("import")
    assert "is not KEY=VALUE" in t.error("import events.json --label =x")


def test_a_terminal_is_shown_progress_and_no_control_characters(t):
    t.w.write("odd.json", '[{"ph": "X", "ts": 0, "dur": 1, "name": "a\\u001b[2Jb"}]')
    screen, terminal = pty.openpty()
    id = t.text("import odd.json", stderr=terminal)
    shown = os.read(screen, 4096)
    os.close(screen), os.close(terminal)
    assert b"kiln: reading odd.json 0%" in shown
    assert "a?[2Jb" in t.text(f"top {id}")
