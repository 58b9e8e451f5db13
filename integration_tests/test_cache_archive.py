"""`kiln cache export` and `kiln cache import`: what goes from one job to the next."""

import hashlib
import os
import random
import signal

import pytest
from archive_harness import ARTIFACT, ENTRY, Jobs, encode, file_of, read_records
from harness import PATIENT_REMOTE, not_sanitized, suspend, wait_for

COMPILE = "gcc -c m.c -o m.o"
BOTH = "gcc -c a.c && gcc -c m.c"
READ_ONLY = {"KILN_READ_ONLY": "1"}
# A step cannot be observed if a sanitized launcher runs inside it.
with_nesting = not_sanitized


@pytest.fixture
def jobs(w):
    w.write("Makefile")
    w.write("v.h", "#define V 1")
    w.write("m.c", '#include "v.h"', "int v = V;")
    w.write("a.c", "int a;")
    return Jobs(w)


def run(w, command, **options):
    """Gives how it was counted, without `kiln cache zero`, which would begin a new job."""
    before = w.counts()
    w.must(command, **options)
    for path in w.dir.glob("*.o"):
        path.unlink()
    counts = {name: count - before.get(name, 0) for name, count in w.counts().items()}
    return {name: count for name, count in counts.items() if count}


def step(script, flags="--env PATH"):
    return ["kiln", "run", *flags.split(), "--", "sh", "-c", script]


def test_another_machine_hits_in_another_checkout(w, other, jobs):
    w.write("m.c", "#warning once", "int v;")
    w.must(f"kiln-cc {COMPILE} -MD")
    assert w.kiln(f"cache export {jobs.archive}").endswith("; entries: 1.\n")
    other.write("Makefile")
    other.write("m.c", "#warning once", "int v;")
    assert other.kiln(f"cache import {jobs.archive}").endswith("; entries: 1.\n")
    other.same_as_bare(f"{COMPILE} -MD")
    stats = other.stats()
    assert (stats["imported_hit_count"], stats["remote_hit_count"]) == (1, 0)
    assert "from imported archives" in other.kiln("cache stats")


def test_an_empty_output_and_a_failure_go_over_too(w, jobs):
    w.write("bad.c", "int v = ;")
    commands = "gcc -E -P -x c v.h -o empty.i", "gcc -c bad.c"
    effects = [w.same_as_bare(command) for command in commands]
    assert effects[0].files["empty.i"][2] == b"" and jobs.next() == 2
    for command, effect in zip(commands, effects):
        w.check(command, "hit", bare=effect)


def test_an_imported_entry_is_validated(w, jobs):
    run(w, f"kiln-cc {COMPILE}")
    jobs.next()
    w.write("v.h", "#define V 2")
    w.same_as_bare(COMPILE)
    cause = w.why()["misses"][0]["cause"]
    assert cause["kind"] == "imported"
    assert cause["text"] == f"an imported archive has it, but {w / 'v.h'} changed"


def test_an_imported_entry_may_write_only_what_the_command_names(w, jobs):
    run(w, f"kiln-cc {COMPILE}")
    jobs.export()
    records = read_records(jobs.archive)
    head, found, tail = records[-1].data.rpartition(b"/m.o\0")
    assert found and records[-1].kind == ENTRY
    records[-1] = records[-1]._replace(data=head + b"/a.c\0" + tail)
    jobs.archive.write_bytes(file_of(encode(records)))
    jobs.empty()
    jobs.import_()
    w.same_as_bare(COMPILE)
    assert "does not name its output" in w.why()["misses"][0]["cause"]["text"]
    assert (w / "a.c").read_text() == "int a;\n"


def test_what_must_stay_on_this_machine_is_not_exported(w, jobs):
    w.script("wrap/gcc", 'exec /usr/bin/gcc "$@"')
    assert run(w, "kiln-cc wrap/gcc -c a.c") == {"miss": 1}
    assert jobs.export() == {"kept_local_count": 1} and read_records(jobs.archive) == []


def test_an_archive_has_only_what_its_job_has_hit_or_made(w, jobs):
    sizes = set()
    for number in range(3):
        w.write("m.c", f"int v = {number + 1};")
        assert run(w, "kiln-cc gcc -c a.c") == {"hit" if number else "miss": 1}
        assert run(w, "kiln build --quiet -- gcc -c m.c") == {"miss": 1}
        assert jobs.next() == 2
        sizes.add(len(read_records(jobs.archive)))
    assert sizes == {4}
    assert jobs.next() == 0


def test_a_job_begins_with_zero_or_an_import_and_outlasts_the_daemon(w, jobs):
    run(w, "kiln-cc gcc -c a.c")
    w.kiln("cache zero")
    run(w, f"kiln-cc {COMPILE}")
    w.kiln("down")
    # A daemon that was killed as it wrote.
    with open(w.kiln_dir / "cache/uses", "ab") as log:
        log.write(b"half a use")
    assert jobs.export() == {"entry_count": 1}
    assert run(w, "kiln-cc gcc -c a.c") == {"hit": 1}
    assert w.run("kiln cache import none").returncode == 3
    assert jobs.export() == {"entry_count": 2}
    jobs.import_()
    assert jobs.export() == {}


def test_a_full_log_of_uses_makes_way_and_still_counts(w, jobs):
    run(w, "kiln-cc gcc -c a.c")
    jobs.export()
    log = w.kiln_dir / "cache/uses"
    os.truncate(log, 35_000_000)
    run(w, f"kiln-cc {COMPILE}")
    jobs.export()
    run(w, f"kiln-cc {COMPILE} -O1")
    assert jobs.export() == {"entry_count": 3} and log.stat().st_size < 1000
    w.zero()
    assert list(log.parent.glob("uses*")) == []


def test_a_read_only_job_passes_its_hits_on(w, jobs):
    run(w, f"kiln-cc {COMPILE}")
    for _ in range(2):
        assert jobs.next() == 1
        assert run(w, f"kiln-cc {COMPILE}", env=READ_ONLY) == {"hit": 1}


def test_hits_from_a_shared_store_are_exported_and_imported_ones_do_not_ask_it(w, jobs, store):
    w.env |= PATIENT_REMOTE | {"KILN_REMOTE": store.url}
    run(w, f"kiln-cc {COMPILE}")
    w.kiln("cache flush")
    jobs.empty()
    run(w, f"kiln-cc {COMPILE}")
    assert w.stats()["remote_hit_count"] == 1 and jobs.next() == 1
    run(w, f"kiln-cc {COMPILE}")
    stats = w.stats()
    assert stats["imported_hit_count"] == 1
    assert stats["remote_hit_count"] == stats["remote_miss_count"] == 0


@with_nesting
def test_a_step_that_hits_keeps_the_compiles_inside_it_and_no_older_ones(w, jobs):
    assert run(w, step(BOTH)) == {"miss": 3}
    run(w, "kiln-cc gcc -c m.c -O1")
    assert jobs.next() == 4
    for value in 2, 3:
        for _ in range(2):
            assert run(w, step(BOTH)) == {"hit": 1}
            assert jobs.next() == 3
        w.write("v.h", f"#define V {value}")
        assert run(w, step(BOTH)) == {"hit": 1, "miss": 2}
        assert jobs.next() == 3


@with_nesting
def test_steps_inside_steps_keep_their_own_compiles(w, jobs):
    outer = step(f"cat note && kiln run --env PATH -- sh -c '{BOTH}'")
    w.write("note", "one")
    assert run(w, outer) == {"miss": 4} and jobs.next() == 4
    assert run(w, outer) == {"hit": 1} and jobs.next() == 4
    w.write("note", "two")
    assert run(w, outer) == {"hit": 1, "miss": 1} and jobs.next() == 4
    assert run(w, outer) == {"hit": 1} and jobs.next() == 4
    w.write("v.h", "#define V 2")
    assert run(w, outer) == {"hit": 1, "miss": 3} and jobs.next() == 4


@with_nesting
@pytest.mark.parametrize("flags, count", [("--env PATH", 3), ("", 2)])
def test_a_step_that_hits_in_a_cache_that_was_kept_does_so_too(w, jobs, flags, count):
    run(w, step(BOTH, flags))
    jobs.export()
    jobs.import_()
    assert run(w, step(BOTH, flags)) == {"hit": 1}
    assert jobs.next() == count
    assert run(w, step(f"{BOTH}; true", flags)) == {"hit": 2, "miss": 1}


@pytest.mark.parametrize("env", [{}, READ_ONLY])
def test_an_entry_that_an_audit_has_retired_does_not_come_back(w, jobs, env):
    """The niceness is a part of the host, which a step with a list is declared free of. Under
    KILN_READ_ONLY the audit stores no fresh result that would hide the imported one."""
    command = step("nice")
    stale = w.must(command).stdout
    jobs.next()
    assert w.must(command, env=env).stdout == stale
    assert w.stats()["imported_hit_count"] == 1
    w.must(["nice", "-n1", *command], env=READ_ONLY | {"KILN_AUDIT": "1"})
    assert jobs.import_() == {"retired_count": 1}
    assert run(w, command) == {"miss": 1}


def test_imported_files_are_measured_verified_and_cleared(w, jobs):
    run(w, f"kiln-cc {COMPILE}")
    jobs.next()
    (imported,), (output,) = w.stored_files("imported"), w.stored_files("artifacts")
    assert w.stats()["size_bytes"] == imported.stat().st_size + output.stat().st_size
    for path in imported, output:
        path.write_bytes(path.read_bytes()[:-1] + b"?")
        assert "Damaged and removed: 1" in w.kiln("cache verify") and not path.exists()
        jobs.import_()
        path.write_bytes(path.read_bytes()[:-1] + b"?")
        w.check(COMPILE, "miss")
        jobs.empty()
        assert w.stored_files() == []
        jobs.import_()


def print_file(w, name):
    """A cheap entry with a large output."""
    (w / name).write_bytes(random.Random(name).randbytes(200_000))
    return run(w, ["kiln", "run", "--env", "", "--", "/bin/cat", name])


def test_imported_files_keep_to_the_limit_and_are_evicted(w, jobs):
    for name in "abcdef":
        print_file(w, name)
    jobs.export()
    jobs.new_machine()
    w.env["KILN_MAX_SIZE"] = "1M"
    assert jobs.import_() == {"entry_count": 4, "no_room_count": 2}
    assert print_file(w, "a") == {"hit": 1}
    for name in "ghijklmn":
        print_file(w, name)
    wait_for(lambda: not w.stored_files("imported"), "the eviction")


def test_an_entry_whose_output_is_gone_or_damaged_is_left_out(w, jobs):
    for name in "abc":
        print_file(w, name)
    gone, damaged = (
        path
        for path in w.stored_files("artifacts")
        if path.name in (hashlib.sha256((w / name).read_bytes()).hexdigest() for name in "ab")
    )
    gone.unlink()
    damaged.write_bytes(b"?" + damaged.read_bytes()[1:])
    assert jobs.export() == {"entry_count": 1, "gone_count": 2}
    outputs = [record.data for record in read_records(jobs.archive) if record.kind == ARTIFACT]
    assert (w / "c").read_bytes() in outputs
    assert jobs.import_() == {"entry_count": 1}


def test_an_export_that_is_ended_leaves_the_old_file_and_no_other(w, jobs):
    w.write("out/cache.kiln", "old")
    pid = w.daemon_pid()
    suspend(pid)
    try:
        export = w.start("kiln cache export out/cache.kiln")
        wait_for(lambda: catches_sigterm(export.pid), "the export to begin")
        assert len(list((w / "out").iterdir())) == 2
        export.terminate()
        export.communicate()
    finally:
        os.kill(pid, signal.SIGCONT)
    assert export.returncode == -signal.SIGTERM
    assert [path.read_text() for path in (w / "out").iterdir()] == ["old\n"]


def catches_sigterm(pid):
    with open(f"/proc/{pid}/status") as status:
        (caught,) = (int(line.split()[1], 16) for line in status if line.startswith("SigCgt"))
    return caught >> signal.SIGTERM - 1 & 1


def test_an_export_replaces_the_file_behind_a_link_in_one_step(w, jobs):
    old = w.write("real", "old")
    w.link("link", "real")
    with open(old) as reader:
        w.must("kiln cache export link")
        assert reader.read() == "old\n"
    assert (w / "link").is_symlink() and read_records(old) == []
