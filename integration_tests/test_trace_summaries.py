"""Compilers' own profiles, and `kiln trace summarize`."""

import gzip
import json
import random
import re
import struct
from collections import Counter

import pytest
from machine import rust_bin
from profile_harness import (
    INTEGER,
    SPANS,
    TABLE,
    TIME_TRACE,
    Span,
    items_of,
    self_profile,
    spans_of,
)
from trace_harness import CHROME, SOURCES, as_imported, pair, random_events, totals, xray_log

COLUMNS = "self_ns time_ns wall_ns count incremental_load_ns incremental_hashing_ns".split()
PROFILE = self_profile(SPANS, page_bytes=99)


def summary_of(t, run):
    return t.json(f"summarize {run['id']}")


def figures(summary):
    return {item["label"]: tuple(item[key] for key in COLUMNS) for item in summary["items"]}


def costs(summary, kind):
    rows = (cost for cost in summary["costs"] if cost["kind"] == f"COST_KIND_{kind}")
    return {cost["name"]: (cost["time_ns"] // 1000, cost["count"]) for cost in rows}


@pytest.mark.parametrize("version, page_bytes", [(8, 13), (9, 13), (9, 4096)])
def test_a_self_profile_adds_up_as_in_measureme_and_has_wall_times(t, version, page_bytes):
    run = t.take_bytes(gzip.compress(self_profile(SPANS, version, page_bytes)))
    summary = summary_of(t, run)
    assert list(figures(summary).items()) == [
        ("copy", (200, 200, 150, 2, 0, 0)),
        ("typeck", (87, 127, 107, 2, 0, 5)),
        ("layout", (20, 20, 20, 0, 20, 0)),
    ]
    assert (summary["total_ns"], summary["wall_ns"]) == (307, 2**33 + 7 - 100)
    assert summary["items"][0]["share"] == pytest.approx(200 / 307)
    assert (summary["items"][1]["blocked_ns"], summary["items"][2]["cache_hits"]) == (7, 1)
    assert summary["artifact_sizes"] == [{"label": "object_file", "bytes": 2**40 + 5}]
    assert t.stacks(run)["typeck;typeck;typeck (hashing)"] == 5
    assert t.json("events")["threads"][0]["process_name"] == "shop"
    assert run["warnings"] == []
    assert re.search(r"200 ns +65.1% +200 ns +150 ns +2 +- +-  copy\n", t.text("summarize"))


def test_a_sum_of_cache_hits_replaces_the_single_ones(t):
    run = t.take_bytes(self_profile(SPANS + [Span("QueryCacheHitCount", "layout", 1, 9, INTEGER)]))
    assert summary_of(t, run)["items"][2]["cache_hits"] == 9


def test_many_events_come_out_in_order(t):
    calls, _ = pair(events := as_imported(random_events(random.Random(4), 30000, faults=0)))
    spans = [Span("Query", c.stack[-1], c.thread, c.start, c.end) for c in calls]
    run = t.take_bytes(self_profile(spans))
    assert figures(summary_of(t, run)) == items_of(spans)
    assert t.events(run)[: len(events) - 1] == events[:-1]


@pytest.mark.parametrize("events", ["default", "default,args,query-cache-hit"])
def test_rustcs_own_profiles_fresh_and_incremental(t, events):
    flags = f"-Zself-profile=profiles -Zself-profile-events={events} -Cincremental={events}"
    for is_fresh in True, False:
        t.w.must(
            [rust_bin() / "rustc", *flags.split(), SOURCES / "shop.rs"],
            env={"RUSTC_BOOTSTRAP": "1"},
        )
        (path,) = t.w.dir.glob("profiles/*")
        content = path.read_bytes()
        path.unlink()
        run = t.take_bytes(content)
        found, expected = figures(summary_of(t, run)), items_of(spans_of(content))
        assert {label: row for label, row in found.items() if any(row)} == expected
        assert ("codegen_copy_artifacts_from_incr_cache" in found) != is_fresh
        assert run["warnings"] == []


def test_profiles_of_one_build_line_up_in_time(t):
    for name, start in ("a", 0), ("b", 25):
        (t.w / name).write_bytes(self_profile(SPANS[-2:], start_time=10**18 + start))
    t.w.write("c", TIME_TRACE)
    summary = summary_of(t, t.take("a b c"))
    assert figures(summary)["copy"][:3] == (400, 400, 175)
    assert (summary["wall_ns"], summary["total_ns"]) == (22000, 22400)


def test_a_cut_off_self_profile_gives_what_it_holds(t):
    run = t.take_bytes(self_profile(SPANS)[: 8 + 5 + 8 + 5 * 32 + 9])
    assert "is cut off" in run["warnings"][-1]
    assert figures(summary_of(t, run)) == {"<unknown>": (100, 145, 100, 4, 0, 0)}


def test_any_run_has_a_summary(t):
    events = random_events(random.Random(5), 500)
    calls, _ = pair(as_imported(events))
    found = figures(summary_of(t, t.take_bytes(xray_log(events))))
    spans = [Span("", call.stack[-1], call.thread, call.start, call.end) for call in calls]
    walls = {label: row[2] for label, row in items_of(spans).items()}
    assert {label: row[:4] for label, row in found.items() if row[3]} == {
        label: (own, total, walls[label], count)
        for label, (count, own, total) in totals(calls).items()
    }


def edited(old, new):
    assert old in TABLE
    return TABLE.replace(old, new).encode()


TABLES = {
    "plain": TABLE.encode(),
    "windows": TABLE.replace("\n", "\r\n").encode("utf-16"),
    "latin-1": TABLE.encode("latin-1"),
    "quoted": edited("\n", "\n> # "),
    "boxes": edited("|", "│"),
    "no-break spaces": edited(" ", "\u00a0"),
    "markdown": re.sub(r"^\||\|$", "", TABLE, flags=re.M).encode(),
    "greek": edited("µs ", " μs"),
    "ascii": edited("µs", "us"),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_pasted_table(t, form):
    run = t.take_bytes(TABLES[form])
    summary = summary_of(t, run)
    assert figures(summary) == {
        "copy": (25_500_000_000, 25_500_000_000, 0, 256, 0, 0),
        "codegen crate": (712_940_000, 1_050_000_000, 0, 1, 3200, 0),
        "typeck": (17, 17, 0, 9, 0, 0),
    }
    assert (summary["total_ns"], summary["has_wall_times"]) == (30_000_000_007, False)
    assert summary["artifact_sizes"] == [{"label": "object_file", "bytes": 36552}]
    assert (t.calls(run)["copy"], t.stacks(run)["typeck"], run["warnings"]) == (256, 17, [])


def test_without_its_total_a_table_takes_that_from_the_shares(t):
    assert summary_of(t, t.take_bytes(edited("Total cpu", "")))["total_ns"] == 30 * 10**9


def test_two_tables_become_two_runs(t):
    t.w.write("two", TABLE, "And afterwards:", TABLE.replace("25.50s ", "1.50s  "))
    first, second = t.text("import two --label k=v").split()
    change = t.json(f"diff {first} {second}")["functions"][0]
    assert (change["symbol"], change["self_change_ns"]) == ("copy", -24 * 10**9)
    assert t.json(f"show {second}")["run"]["labels"] == [{"key": "k", "value": "v"}]


def test_a_table_that_ends_within_a_row_leaves_that_out(t):
    run = t.take_bytes(TABLE[: TABLE.index("3.20µ")].encode())
    assert (list(t.calls(run)), "is cut off" in run["warnings"][0]) == (["copy"], True)


def patched(offset, content):
    return PROFILE[:offset] + content + PROFILE[offset + len(content) :]


WRONG = {
    "at byte 4: a self-profile of format 7": patched(4, b"\x07"),
    "at byte 6: the file ends within": PROFILE[:6],
    "at byte 8: a page has the tag 9": patched(8, b"\x09"),
    "at byte 13: a stream does not start with MMES": patched(13, b"?"),
    "at byte 21: an event ends before it starts": self_profile([Span("Query", "a", 1, 9, 8)]),
    "a string refers to itself": self_profile([Span("Query", "12345678", 1, 1, 2)]).replace(
        b"12345678\xff", b"\xfe" + struct.pack("<Q", 100_000_011)
    ),
    'line 8 has "712,94ms" under "Self time"': edited("712.94", "712,94"),
    'line 6 has "many" under "Item count"': edited("256", "many"),
    "line 6 has fewer cells": edited("| 256", "\n| 256"),
    'line 13 has the total "30 minutes"': edited("30.000000007s", "30 minutes"),
    "a table of `summarize diff`": edited("% of total time", "Self Time Change"),
    "from table 2 on": TABLE.encode() + edited("256", "many"),
    "makes 16 runs at most": TABLE.encode() * 17,
}


@pytest.mark.parametrize("words", WRONG)
def test_a_wrong_profile_is_refused_with_the_cause(t, words):
    before = t.json("stats")["run_count"]
    assert words in t.refusal(WRONG[words])
    assert t.json("stats")["run_count"] == before


def test_a_time_trace_gives_files_headers_and_templates(t):
    summary = summary_of(t, t.take_bytes(TIME_TRACE.encode()))
    assert (summary["front_end_ns"], summary["back_end_ns"]) == (17000, 4000)
    assert costs(summary, "FRONT_END") == {"src/shop.cc": (17, 1)}
    assert costs(summary, "HEADER") == {"a.h": (6, 1), "inc/b.h": (4, 2)}
    (chains,) = (cost["chains"] for cost in summary["costs"] if cost["name"] == "inc/b.h")
    assert [(chain["headers"], chain["time_ns"]) for chain in chains] == [
        (["a.h"], 3000),
        ([], 1000),
    ]
    assert costs(summary, "TEMPLATE") == {"Bag<Bag<int>>": (5, 1), "Bag<int>": (2, 1)}
    assert costs(summary, "TEMPLATE_SET") == {"Bag<$>": (5, 1)}
    assert costs(summary, "FUNCTION_SET") == {"void f<$>()": (1, 1)}
    assert "1x: through a.h\n" in t.text("summarize")
    assert len(t.json("summarize --limit 1")["costs"]) == 7
    assert summary_of(t, t.take_bytes(CHROME.replace("read", "Source").encode()))["costs"] == []


def test_clangs_own_traces_of_two_files(t):
    t.w.write("outer.h", "#include <vector>")
    t.w.write("one.cc", '#include "outer.h"', "int f(std::vector<int> v) { return v.at(1); }")
    t.w.write("two.cc", "#include <vector>", "std::vector<char> g() { return {1}; }")
    t.w.must("clang++ -O1 -c -ftime-trace -ftime-trace-granularity=0 one.cc two.cc")
    run = t.take("one.json two.json")
    summary, sums = summary_of(t, run), Counter()
    for name in "one.json", "two.json":
        for event in json.loads((t.w / name).read_text())["traceEvents"]:
            sums[event["name"], event.get("args", {}).get("detail")] += event.get("dur", 0)
    assert summary["front_end_ns"] == sums["Frontend", None] * 1000
    assert summary["back_end_ns"] == sums["Backend", None] * 1000
    assert set(costs(summary, "BACK_END")) == {"one.cc", "two.cc"}
    (vector,) = (cost for cost in summary["costs"] if cost["name"].endswith("/vector"))
    assert (vector["time_ns"], vector["count"]) == (sums["Source", vector["name"]] * 1000, 2)
    assert sorted(chain["headers"] for chain in vector["chains"]) == [[], ["outer.h"]]
    assert costs(summary, "TEMPLATE")["std::vector<int>"] == (
        sums["InstantiateClass", "std::vector<int>"],
        1,
    )
    assert costs(summary, "TEMPLATE_SET")["std::vector<$>"][1] >= 2
    assert "f(std::vector<int, std::allocator<int> >)" in costs(summary, "FUNCTION")
    assert run["warnings"] == []
