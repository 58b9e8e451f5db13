"""KILN_AUDIT and `kiln cache audit`."""

import json
import re

import pytest

ALL = {"KILN_AUDIT": "1"}


def findings(w):
    done = w.run("kiln cache audit --json")
    misses = json.loads(done.stdout)["misses"]
    assert done.returncode == bool(misses)
    return [(miss["cause"]["kind"], miss["cause"]["subject"]) for miss in misses]


def test_a_right_entry_stays(w):
    w.write("m.c", "#warning once")
    w.cached("gcc -c m.c")
    w.same_as_bare("gcc -c m.c", env=ALL)
    stats = w.stats()
    assert (stats["audit_count"], stats["audit_difference_count"]) == (1, 0)
    assert w.counts() == {"miss": 1} and findings(w) == []
    w.zero()
    w.check("gcc -c m.c", "hit")


def test_a_share_of_the_hits_is_audited(w):
    w.write("m.c")
    loop = "for i in $(seq 61); do kiln-cc gcc --version; done"
    w.must(["sh", "-c", loop], env={"KILN_AUDIT": "0.5"})
    stats = w.stats()
    assert 0 < stats["audit_count"] == 60 - stats["phase_profile"]["hit_count"] < 60


def test_a_share_that_is_no_number_is_named(w):
    done = w.must("kiln-cc gcc --version", env={"KILN_AUDIT": "1%"})
    assert b"KILN_AUDIT must be a share from 0 to 1" in done.stderr


def test_a_step_that_reads_the_clock_is_caught(w):
    w.script("stamp", "echo at $(date +%s%N) | tee o", "echo ran >>log")
    w.write("kiln.yaml", "steps:", '  - command: "./stamp"')
    first = w.must("kiln build --quiet -- ./stamp").stdout
    w.must("rm o log")
    done = w.run("kiln cache audit -- ./stamp")
    fresh, *report = done.stdout.decode().splitlines()
    assert done.returncode == 1 and report[-1] == "Ran 1 hit again, and 1 gave another result."
    assert re.search(
        r'not deterministic: o differs at byte \d+: "\d+.*" in place of "\d', report[1]
    )
    assert (w / "o").read_text() == f"{fresh}\n" != first.decode()
    assert (w / "log").read_text() == "ran\n"

    w.must("rm o log")
    w.zero()
    w.must("kiln build --quiet -- ./stamp")
    assert w.counts() == {"miss": 1}


def test_a_stale_entry_is_told_from_that(w):
    """The niceness is a part of the host, which a step with a list is declared free of."""
    command = ["kiln", "run", "--env", "PATH", "--", "sh", "-c", "echo same $(nice) >o"]
    w.must(command)
    stale = (w / "o").read_text()
    w.must(["nice", "-n1", *command], env=ALL)
    fresh = (w / "o").read_text()
    ((kind, subject),) = findings(w)
    assert (
        fresh != stale and kind == "audit_stale_entry" and subject.startswith(f"{w.dir}/o differs")
    )
    w.zero()
    w.must(command)
    assert w.counts() == {"hit": 1} and (w / "o").read_text() == fresh


@pytest.mark.parametrize(
    "script, kind, words",
    [
        ("date +%N", "audit_not_deterministic", "its standard output differs at byte"),
        ("echo >$(date +%N)", "audit_not_deterministic", "written"),
        ("test $(nice) = NICE", "audit_differs", "its exit status is 1 in place of 0"),
    ],
)
def test_other_differences(w, script, kind, words):
    script = script.replace("NICE", w.must("nice").stdout.decode().strip())
    command = ["kiln", "run", "--env", "PATH", "--", "sh", "-c", script]
    w.effect(command)
    done = w.run(["nice", "-n1", *command], env=ALL)
    ((found_kind, subject),) = findings(w)
    assert found_kind == kind and words in subject
    assert done.returncode == ("status" in words) and done.stdout.count(b"\n") <= 1


def test_the_audit_of_a_right_build_passes(w):
    w.write("m.c", "int main() {}")
    command = "-- sh -c 'gcc -c m.c && kiln run -- gcc m.o -o m'"
    w.must(f"kiln build --quiet {command}")
    w.must("rm m m.o")
    done = w.must(f"kiln cache audit {command}")
    assert done.stdout == b"Ran 2 hits again, and 0 gave another result.\n"


def test_a_directory_that_other_jobs_may_share_is_not_taken_back(w):
    for _ in range(2):
        w.must("rm -rf gen")
        script = "mkdir -p gen; date +%N >gen/a"
        w.must(["kiln", "run", "--", "sh", "-c", script], env={"KILN_AUDIT": "1"})
    assert w.why()["misses"][0]["cause"]["kind"] == "audit_differs" and (w / "gen/a").exists()
