"""Every query and export of a random run, beside a plain model of it."""

import gzip
import json
import random
from collections import Counter, defaultdict

import pytest
from harness import FULL
from trace_harness import (
    ENTER,
    EXIT,
    PERF_SCRIPT,
    Event,
    as_imported,
    pair,
    random_events,
    totals,
    totals_of,
    xray_log,
)


class Model:
    def __init__(self, t, seed):
        made = random_events(random.Random(seed), 30000)
        self.run = t.take_bytes(xray_log(sorted(made, key=lambda event: event.thread)))
        self.id = self.run["id"]
        self.events = as_imported(made)
        self.calls, self.unmatched = pair(self.events)
        self.stacks = Counter()
        for call in self.calls:
            self.stacks[";".join(call.stack)] += call.self_ns


@pytest.fixture(scope="module", params=range(8 if FULL else 1))
def m(t, request):
    return Model(t, request.param)


def test_the_rules_of_pairing(t):
    story = "0 +1, 10 +2, 20 +2, 30 -2, 40 +3, 55 -4, 60 -2, 70 +4, 75 +4"
    steps = [step.split() for step in story.split(", ")]
    events = [Event(int(at), 1, abs(int(id)), EXIT if "-" in id else ENTER) for at, id in steps]
    run = t.take_bytes(xray_log(events + [Event(100, 2, 5, EXIT)]))
    expected = {"#1": [1, 20, 100], "#2": [2, 30, 50], "#3": [1, 20, 20], "#4": [2, 30, 30]}
    assert totals_of(t.rows(run)) == expected
    counts = [
        run[f"{kind}_count"] for kind in ("unmatched_exit", "unwound_call", "unfinished_call")
    ]
    assert counts == [2, 1, 3]


def test_top(t, m):
    rows = t.rows(m.run)
    assert totals_of(rows) == totals(m.calls)
    for row in rows:
        times = sorted(c.end - c.start for c in m.calls if c.stack[-1] == row["symbol"])
        assert (row["min_ns"], row["max_ns"]) == (times[0], times[-1])
        assert row["unmatched_exits"] == m.unmatched[row["symbol"]]
        for percent in 50, 90, 99:
            assert row[f"p{percent}_ns"] == pytest.approx(times[len(times) * percent // 100], 0.016)
    for order, key in ("self", "self_ns"), ("total", "inclusive_ns"), ("calls", "calls"):
        first = [row[key] for row in t.rows(m.run, f"--sort {order} --limit 3")]
        assert first == sorted((row[key] for row in rows), reverse=True)[:3]
    lines = t.text(f"top {m.id} --limit 2").splitlines()
    assert [line.split()[-1] for line in lines[-3:]] == [
        *(r["symbol"] for r in rows[:2]),
        "--limit.",
    ]


def test_the_call_tree(t, m):
    expected = defaultdict(lambda: [0, 0, 0])
    for call in m.calls:
        for i, amount in enumerate((1, call.self_ns, call.end - call.start)):
            expected[call.stack][i] += amount

    def tree(flags):
        found, stack = {}, ()
        for node in t.json(f"tree {m.id} {flags}")["nodes"]:
            stack = (*stack[: node["depth"]], node["symbol"])
            found[stack] = [node["count"], node["self_ns"], node["inclusive_ns"]]
        return found

    assert tree("") == expected
    pruned = {k: v for k, v in expected.items() if len(k) <= 3 and v[2] >= 200000}
    assert tree("--depth 3 --min 0.2ms") == pruned
    assert len(t.text(f"tree {m.id} --depth 3 --min 0.2ms").splitlines()) == 1 + len(pruned)


def test_edges(t, m):
    expected = defaultdict(lambda: [0, 0])
    for call in (call for call in m.calls if len(call.stack) > 1):
        *outer, edge = zip(call.stack, call.stack[1:])
        expected[edge][0] += 1
        expected[edge][1] += 0 if edge in outer else call.end - call.start
    edges = t.json(f"edges {m.id}")["edges"]
    assert {(e["caller"], e["callee"]): [e["count"], e["inclusive_ns"]] for e in edges} == expected
    assert "{caller}  ->  {callee}".format(**edges[0]) in t.text(f"edges {m.id}").splitlines()[1]


def test_events_by_time_and_thread_keep_their_numbers(t, m):
    start, end = m.events[12345].time, m.events[17000].time
    flags = f"--start {start} --end {end} --thread 100 --thread 102"
    numbers = [i for i in range(12345, 17000) if m.events[i].thread != 101]
    assert t.events(m.run, flags) == [m.events[i] for i in numbers]
    assert [e["seq_no"] for e in t.json(f"events {m.id} {flags} --limit 9")["events"]] == numbers[
        :9
    ]
    first = m.events[numbers[0]]
    words = t.text(f"events {m.id} {flags} --limit 1").splitlines()[1].split()
    kind = "enter" if first.kind == ENTER else "exit"
    assert words == [
        str(numbers[0]),
        f"{first.time / 1e9:.9f}",
        str(first.thread),
        kind,
        first.function,
    ]


def timeline(t, m, flags):
    names = [row["symbol"] for row in t.json(f"events {m.id} --limit 1")["functions"]]
    return [
        (lane["thread_id"], depth, names[function], start, end)
        for lane in t.json(f"timeline {m.id} {flags}")["lanes"]
        for depth, function, start, end in zip(
            lane["depths"], lane["function_indexes"], lane["start_ns"], lane["end_ns"]
        )
    ]


def test_a_fine_timeline_has_just_the_calls_at_the_middles_of_its_steps(t, m):
    start = m.events[12000].time
    end = start + 1000 * 2000
    expected = [
        (c.thread, len(c.stack) - 1, c.stack[-1], max(c.start, start), min(c.end, end))
        for c in m.calls
        if c.start < end and c.end > start and len(c.stack) <= 8
        if any(c.start <= middle < c.end for middle in range(start + 1000, end, 2000))
    ]
    assert sorted(timeline(t, m, f"--start {start} --end {end} --depth 8")) == sorted(expected)


@pytest.mark.parametrize("steps", [1, 7, 40, 300])
def test_a_coarse_timeline_is_small_and_has_every_long_call(t, m, steps):
    shown = timeline(t, m, f"--resolution {steps} --thread 101")
    step = m.run["duration_ns"] / steps
    assert {row[0] for row in shown} == {101}
    assert max(Counter(row[1] for row in shown).values()) <= steps
    for call in (c for c in m.calls if c.thread == 101 and c.end - c.start > 3 * step):
        assert any(
            (depth, name) == (len(call.stack) - 1, call.stack[-1])
            and start <= call.start + step
            and end >= call.end - step
            for _, depth, name, start, end in shown
        )
    text = t.text(f"timeline {m.id} --resolution {steps} --thread 101")
    assert len(text.splitlines()) == 1 + len(shown)


def test_diff(t, m):
    other = t.take_bytes(xray_log([(0, 1, 1, ENTER), (5, 1, 9, ENTER), (7, 1, 1, EXIT)]))
    before, after = totals(m.calls), {"#1": [1, 5, 7], "#9": [1, 2, 2]}
    rows = t.json(f"diff {m.id} {other['id']}")["functions"]
    assert {row["symbol"] for row in rows} == {*before, *after}
    for row in rows:
        old, new = (side.get(row["symbol"], [0, 0, 0]) for side in (before, after))
        assert [row["base_calls"], row["base_self_ns"], row["base_inclusive_ns"]] == old
        assert [row["calls"], row["self_ns"], row["inclusive_ns"]] == new
        assert [row["self_change_ns"], row["inclusive_change_ns"]] == [
            new[i] - old[i] for i in (1, 2)
        ]
    assert rows == sorted(rows, key=lambda row: -abs(row["self_change_ns"]))
    assert t.text(f"diff {m.id} {other['id']}").splitlines()[-1].split()[:2] == ["+2", "ns"]


def test_export_of_folded_stacks(t, m):
    assert t.stacks(m.run) == m.stacks


def test_export_to_chrome_nests_and_imports_as_the_same(t, m):
    t.must(f"export {m.id} --format chrome -o out.json")
    events = json.loads((t.w / "out.json").read_text())["traceEvents"]
    assert Counter(event["ph"] for event in events) == {"B": len(m.calls), "E": len(m.calls)}
    run = t.take("out.json")
    assert (totals_of(t.rows(run)), run["warnings"]) == (totals(m.calls), [])


def test_export_to_speedscope(t, m):
    file = json.loads(t.text(f"export {m.id} --format speedscope"))
    names, events = [frame["name"] for frame in file["shared"]["frames"]], []
    for thread, profile in enumerate(file["profiles"]):
        assert (profile["type"], profile["unit"]) == ("evented", "nanoseconds")
        own = [
            Event(e["at"], thread, names[e["frame"]], e["type"] == "C") for e in profile["events"]
        ]
        assert [event.time for event in own] == sorted(event.time for event in own)
        events += own
    calls, unmatched = pair(events)
    assert (totals(calls), unmatched, 2 * len(calls)) == (totals(m.calls), {}, len(events))


def test_samples_export_to_speedscope_and_chrome(t):
    id = t.take_bytes(PERF_SCRIPT.encode())["id"]
    file = json.loads(t.text(f"export {id} --format speedscope"))
    (profile,) = file["profiles"]
    leaves = [file["shared"]["frames"][stack[-1]]["name"] for stack in profile["samples"]]
    assert dict(zip(leaves, profile["weights"])) == {"shop::sum(int)": 1000, "[libc.so.6]": 3000}
    events = json.loads(t.text(f"export {id} --format chrome"))["traceEvents"]
    assert {"shop::sum(int)", "[libc.so.6]"} <= {event.get("name") for event in events}


def numbers(data, at=0):
    """Each LEB128 number, with the offset after it."""
    number = shift = 0
    for end, byte in enumerate(memoryview(data)[at:], at + 1):
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield number, end
            number = shift = 0


def decode(message):
    fields, at = defaultdict(list), 0
    while at < len(message):
        key, at = next(numbers(message, at))
        value, at = next(numbers(message, at))
        if key & 7 == 2:
            value, at = message[at : at + value], at + value
        fields[key >> 3].append(value)
    return fields


def test_export_to_pprof(t, m):
    profile = decode(gzip.decompress(t.must(f"export {m.id} --format pprof").stdout))
    strings = [text.decode() for text in profile[6]]
    types = [[strings[kind[i][0]] for i in (1, 2)] for kind in map(decode, profile[1])]
    assert (strings[0], types) == ("", [["calls", "count"], ["wall", "nanoseconds"]])
    functions = {f[1][0]: strings[f[2][0]] for f in map(decode, profile[5])}
    places = {p[1][0]: functions[decode(p[4][0])[1][0]] for p in map(decode, profile[4])}
    stacks, calls = Counter(), 0
    for sample in map(decode, profile[2]):
        (count, _), (ns, _) = numbers(sample[2][0])
        stacks[";".join([places[id] for id, _ in numbers(sample[1][0])][::-1])] += ns
        calls += count
    assert (stacks, calls) == (m.stacks, len(m.calls))


def test_a_run_without_events_answers_every_query(t):
    run = t.take_bytes(b"[]")
    assert run["warnings"] == ["there are no events in it"]
    for query, key in (
        ("top", "functions"),
        ("tree", "nodes"),
        ("edges", "edges"),
        ("timeline", "lanes"),
    ):
        assert t.json(f"{query} {run['id']}")[key] == []
    assert t.events(run) == [] and t.stacks(run) == {}
    assert json.loads(t.text(f"export {run['id']} --format chrome"))["traceEvents"] == []


def test_wrong_queries_are_named_and_harm_no_file(t, m):
    t.w.write("precious", "kept")
    assert 'there is no run "nope"' in t.error("export nope --format chrome -o precious")
    assert (t.w / "precious").read_text() == "kept\n"
    assert "name a --format" in t.error(f"export {m.id}")
    assert "No space left" in t.error(f"export {m.id} --format folded -o /dev/full")
    assert 'no samples of "cycles"' in t.error(f"top {m.id} --event cycles")
    assert "16384 steps" in t.error(f"timeline {m.id} --resolution 99999 --json")
    assert "later than --start" in t.error(f"events {m.id} --start 2s --end 1s")
    assert "no thread id" in t.error(f"events {m.id} --thread main")
    assert "name the earlier run" in t.error(f"diff {m.id}")
