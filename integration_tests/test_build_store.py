"""What the report of `kiln build` says of the shared store."""

import pytest
from build_harness import (
    LINK,
    LOG_PARTS,
    STORE_USE,
    Report,
    build,
    log_begin,
    log_command,
    log_end,
    log_finish,
    log_hit,
    log_start,
    log_store_use,
    log_tool,
    record,
    write_project,
)
from harness import PATIENT_REMOTE

MS = 10**6


def report_of(t, *parts):
    return Report(t.json(f"build {t.take_bytes(b''.join(parts))['id']}"))


def test_the_report_has_the_time_the_bytes_and_the_prefetch(t):
    report = report_of(t, *LOG_PARTS[:-1], log_store_use(wait_ns=30 * MS), LOG_PARTS[-1])
    assert report.totals["store_use"] == STORE_USE | {"wait_ns": 30 * MS}
    assert (
        "Shared store: commands waited 30.0 ms in all."
        " Look-ups: 10; hits: 8; quicker to run than to ask: 2.\n"
        "Downloaded: 5.0 MiB; uploaded: 1.0 MiB."
        " Prefetched: 12 (4.0 MiB); used: 6 (50%, 3.0 MiB).\n"
    ) in t.text("build")
    report_of(t, *LOG_PARTS, log_store_use(prefetched_count=0))
    assert "uploaded: 1.0 MiB. Nothing was prefetched.\n" in t.text("build")


def test_a_build_without_a_store_says_nothing_of_one(t):
    assert not report_of(t, *LOG_PARTS).totals.get("store_use")
    assert "store" not in t.text("build")


def test_records_add_up_and_may_follow_the_finish(t):
    late = log_command(9, 1800, 1900, ["late.c"], "late.o")
    report = report_of(t, *LOG_PARTS, log_store_use(), late, record(9, 1), log_store_use())
    assert report.totals["store_use"] == {name: 2 * value for name, value in STORE_USE.items()}
    assert (report.totals["command_count"], report["run"]["warnings"]) == (3, [])


def configure(wait_ms):
    probes = [log_hit(2 + i, 1, 200 * i, 200 * i + 199, wait_ms) for i in range(10)]
    return [log_start(1, 0, 0, "./configure"), *probes, log_end(1, 2000)], 10 * wait_ms


def make_with_one_job(wait_ms):
    hits = [log_hit(2 + i, 1, 200 * i, 200 * i + 199, wait_ms) for i in range(10)]
    return [log_start(1, 0, 0, "/usr/bin/make"), *hits, log_end(1, 2000)], 10 * wait_ms


def link(wait_ms):
    tool = log_tool(2, 1, 0, 2000, ["a.o"], "app", LINK)
    return [log_start(1, 0, 0, "/usr/bin/make"), tool, log_end(1, 2000)], 10 * wait_ms


@pytest.mark.parametrize(
    "make_log, rule",
    [(configure, "undeclared_configure"), (make_with_one_job, "idle_cores"), (link, "link_time")],
)
def test_no_other_rule_is_blamed_for_the_wait(t, make_log, rule):
    for wait_ms, expected in (0, rule), (195, "slow_store"):
        parts, total_ms = make_log(wait_ms)
        use = log_store_use(wait_ns=total_ms * MS)
        assert list(report_of(t, log_begin(), *parts, use, log_finish(2000)).advice) == [expected]


@pytest.mark.parametrize(
    "use, words",
    [
        ({"hit_count": 1}, "Most look-ups found nothing"),
        ({"prefetch_used_count": 0}, "on the main branch"),
        ({}, "more bandwidth"),
    ],
)
def test_the_advice_fits_what_the_store_gave(t, use, words):
    parts = [log_hit(1, 0, 0, 1000, 900), log_store_use(wait_ns=900 * MS, **use), log_finish(1000)]
    report = report_of(t, log_begin(), *parts)
    assert report["dominant_hit_phase"] == "remote_wait"
    assert report.totals["phase_profile"]["remote_wait_ns"] == 900 * MS
    advice = report.advice["slow_store"]
    assert words in advice["change"] and advice["max_saving_ns"] == 900 * MS


def test_a_real_build_reports_what_it_gave_and_took(w, other, store):
    for machine in w, other:
        write_project(machine)
        machine.env |= {"KILN_REMOTE": store.url} | PATIENT_REMOTE
    command = "sh -c 'make && kiln cache flush'"
    first = build(w, command).totals["store_use"]
    assert first["hit_count"] == first["prefetched_count"] == 0 < first["upload_bytes"]
    second = build(other, command).totals
    use = second["store_use"]
    assert use["hit_count"] == second["hit_count"] > 0 and use["download_bytes"] > 0
    assert use["prefetch_used_count"] <= use["prefetched_count"]
    assert second["phase_profile"]["remote_wait_ns"] <= use["wait_ns"]
    assert not build(w, "make -B", env={"KILN_REMOTE": ""}).totals.get("store_use")
