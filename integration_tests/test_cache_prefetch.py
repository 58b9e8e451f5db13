"""A new machine and a store that is far away. `w` and `other` are two machines."""

import contextlib
import shlex
import struct
import time

import pytest
from build_harness import build
from delay_proxy import DelayProxy
from foreign_cache import ForeignCache
from harness import needs_root, wait_for
from store_harness import digest, secure_flags

COUNT = 6
NAMES = [f"f{i}" for i in range(COUNT)]


def join(url, *machines):
    for machine in machines:
        machine.env |= {"KILN_REMOTE": url, "KILN_REMOTE_TIMEOUT_MS": "10000"}
        objects = " ".join(f"{name}.o" for name in NAMES)
        machine.write("Makefile", f"all: {objects}", "%.o: %.c", "\tgcc -c $<")
        machine.write("v.h", "#define V 1")
        for name in NAMES:
            machine.write(f"{name}.c", '#include "v.h"', f"int {name} = V;")


@pytest.fixture
def foreign(w, other):
    with contextlib.closing(ForeignCache()) as cache:
        join(cache.url, w, other)
        yield cache


def objects(machine):
    return {path.name: path.read_bytes() for path in machine.dir.glob("*.o")}


def clean(machine):
    for name in objects(machine):
        (machine / name).unlink()


def job(machine, command="make -s", flags="", **options):
    """On an empty cache. Compares with the bare build, and returns the store's figures."""
    clean(machine)
    machine.must(command, env={"KILN_DISABLE": "1"})
    bare = objects(machine)
    clean(machine)
    machine.kiln("cache clear")
    use = build(machine, command, flags, **options).totals["store_use"]
    machine.kiln("cache flush")
    assert objects(machine) == bare
    return use


def counts(use):
    return use["hit_count"], use["prefetch_used_count"]


# --- The prefetch.


@pytest.mark.parametrize("keeps_metadata", [True, False])
def test_the_next_build_gets_all_in_a_few_calls(w, other, foreign, keeps_metadata):
    foreign.keeps_metadata = keeps_metadata
    use = job(w)
    assert counts(use) == (0, 0) and use["upload_bytes"] == w.stats()["remote_upload_bytes"] > 0
    foreign.calls.clear()
    use = job(other)
    assert use["hit_count"] == COUNT and use["download_bytes"] > 0
    # A command that is quicker than the prefetch gets its own file.
    assert use["prefetch_used_count"] == use["prefetched_count"] >= COUNT - 1
    assert use["prefetch_used_bytes"] == use["prefetched_bytes"] > 0
    # The list, the retired keys, and two that measure the distance.
    assert len(foreign.take_calls("GetActionResult")) <= 4
    assert len(foreign.take_calls("BatchReadBlobs")) <= 5
    assert not foreign.take_calls("UpdateActionResult")


def listed_hits(foreign, machine, *arguments, **options):
    """How many hits asked for no manifest."""
    foreign.calls.clear()
    use = job(machine, *arguments, **options)
    asked = {request.action_digest.hash for request in foreign.take_calls("GetActionResult")}
    manifests = [key for key, result in foreign.results.items() if result in foreign.manifests()]
    return COUNT - len(asked & set(manifests)), use


def test_a_stale_list_gives_nothing_wrong_and_is_replaced(w, other, foreign):
    job(w)
    for machine in (w, other):
        machine.write("v.h", "#define V 2")
        machine.write("f0.c", "int changed;")
    use = job(other)
    assert counts(use) == (0, 0) and use["prefetched_count"] == COUNT
    listed, use = listed_hits(foreign, w)
    assert listed == use["hit_count"] == COUNT >= use["prefetched_count"]


def test_a_branch_falls_back_to_the_main_one_and_then_has_its_own(w, other, foreign):
    job(w, flags="--label branch=main")
    other.write("f0.c", "int on_a_branch;")
    assert listed_hits(foreign, other, flags="--label branch=topic")[0] == COUNT - 1
    assert listed_hits(foreign, other, flags="--label branch=topic")[0] == COUNT
    assert listed_hits(foreign, w)[0] == COUNT


@pytest.mark.parametrize(
    "origin, command, is_found",
    [
        ("git@example.com:team/app.git", "make -s -j 3 -C DIR", True),
        ("https://example.com/team/other", "make -s -j 2 -C DIR", False),
        ("https://example.com/team/app", "make -s -j 2 -C DIR all", False),
    ],
)
def test_a_list_goes_by_the_project_and_the_command(w, other, foreign, origin, command, is_found):
    for machine, url in ((w, "https://me:secret@example.com/team/app/"), (other, origin)):
        machine.must(["sh", "-c", f"git init -qb main && git remote add origin {url}"])
    job(w, f"make -s -j 2 -C {w.dir}")
    listed, use = listed_hits(foreign, other, command.replace("DIR", f"'{other.dir}'"))
    assert (listed, use["hit_count"]) == (COUNT * is_found, COUNT)


def test_a_build_that_uses_a_part_keeps_the_rest_in_the_list(w, other, foreign):
    job(w)
    for machine in (w, other):
        machine.write("f0.c", "int edited;")
    build(w, "make -s")
    w.kiln("cache flush")
    assert listed_hits(foreign, other)[0] == COUNT


def test_local_hits_are_listed_only_if_the_store_has_them(w, other, foreign):
    w.must("kiln-cc gcc -c f0.c", env={"KILN_REMOTE": ""})
    w.must("kiln-cc gcc -c f1.c")
    clean(w)
    build(w, "make -s")
    w.kiln("cache flush")
    listed, use = listed_hits(foreign, other)
    assert listed == use["hit_count"] == COUNT - 1


@pytest.mark.parametrize("size, most_bytes", [("0", 0), ("2500", 2500)])
def test_the_prefetch_has_a_bound(w, other, foreign, size, most_bytes):
    job(w)
    use = job(other, env={"KILN_PREFETCH_SIZE": size})
    assert use["hit_count"] == COUNT and use["prefetched_bytes"] <= most_bytes


def test_a_wrong_bound_is_named(w, foreign):
    done = w.must("kiln build -- make -s", env={"KILN_PREFETCH_SIZE": "much"})
    assert b"KILN_PREFETCH_SIZE must be a size" in done.stderr and len(objects(w)) == COUNT


def test_a_reader_publishes_no_list(w, foreign):
    job(w, env={"KILN_REMOTE_READ_ONLY": "1"})
    assert not foreign.results


def rewrite_list(foreign, change):
    ((file,),) = (result.output_files for result in foreign.lists())
    data = change(foreign.blobs[file.digest.hash])
    file.digest.CopyFrom(foreign.re.Digest(**digest(data)))
    foreign.blobs[file.digest.hash] = data


@pytest.mark.parametrize(
    "change", [lambda b: b[:-9], lambda b: b[:8] + b"\2" + b[9:], lambda b: b[:17] + b[:16:-1]]
)
def test_a_list_that_cannot_be_read_costs_no_hit(w, other, foreign, change):
    job(w)
    rewrite_list(foreign, change)
    assert counts(job(other)) == (COUNT, 0)


def test_a_prefetched_file_that_is_gone_or_wrong_is_compiled(w, other, foreign):
    job(w)
    del foreign.blobs[digest(objects(w)["f4.o"])["hash"]]
    foreign.blobs[digest(objects(w)["f5.o"])["hash"]] = objects(w)["f3.o"]
    assert job(other)["hit_count"] == COUNT - 2


def test_once_a_day_a_list_loses_what_the_store_no_longer_has(w, other, foreign):
    job(w)
    foreign.manifests()[0].output_files[0].digest.size_bytes += 1
    two_days_ago = struct.pack("<Q", int(time.time()) - 2 * 86400)
    rewrite_list(foreign, lambda pack: pack[:9] + two_days_ago + pack[17:])
    assert job(other)["hit_count"] == COUNT
    assert job(other)["hit_count"] == COUNT - 1


def test_a_build_that_clears_its_environment_keeps_its_token(w, other, start_store):
    flags, authority = secure_flags(w)
    join(f"grpcs://{start_store(flags).address}", w, other)
    command = "env -i PATH=/usr/bin:/bin make -s"
    for machine in (w, other):
        machine.env |= {"KILN_TLS_CA": str(authority.certificate), "KILN_TOKEN": "writer-secret"}
        use = job(machine, command)
    assert use["hit_count"] == COUNT


def test_a_large_file_that_stalls_holds_up_neither_the_hits_nor_the_end(w, other, foreign):
    for machine in (w, other):
        machine.write("big.c", "char big[5 << 20] = {1};")
        machine.write("Makefile", "all: big.o " + " ".join(f"{name}.o" for name in NAMES))
    job(w)
    other.must("gcc -c big.c")
    foreign.lets_streams_go.clear()
    assert build(other, "make -s").totals["store_use"]["hit_count"] == COUNT
    foreign.lets_streams_go.set()
    assert not other.stats()["remotes"][0]["is_away"]


@needs_root
@pytest.mark.parametrize("is_writer", [True, False])
def test_an_entry_that_an_audit_has_found_wrong_comes_from_no_list(w, foreign, is_writer):
    def passes(host, target, **env):
        step = "kiln run --env PATH -- sh -c 'test $(uname -n) = old'"
        script = f"hostname {host}; exec kiln build -- sh -c {shlex.quote(step)} {target}"
        return w.run(["unshare", "-u", "sh", "-c", script], env=env).returncode == 0

    assert passes("old", "one")
    w.kiln("cache clear")
    assert passes("old", "two")
    w.kiln("cache clear")
    w.env["KILN_REMOTE_READ_ONLY"] = "0" if is_writer else "1"
    assert passes("new", "one")
    w.kiln("cache clear")
    assert not passes("new", "one", KILN_AUDIT="1")
    assert not passes("new", "one")
    w.kiln("cache clear")
    assert passes("new", "two") != is_writer


def test_what_depends_on_a_secret_stays_on_its_machine(w, foreign):
    step = "kiln build -- kiln run --env PATH --env DB_PASSWORD -- touch o"
    w.must(step, env={"DB_PASSWORD": "correct-horse"})
    assert not foreign.blobs and w.stats()["remote_kept_local_count"] == 1


# --- Round trips.


def test_a_hit_takes_two_calls_and_a_miss_one(w, other, foreign):
    for value in (1, 2, 3):
        w.write("v.h", f"#define V {value}")
        w.must("kiln-cc gcc -c f0.c")
        w.kiln("cache flush")
    other.env["KILN_READ_ONLY"] = "1"
    for value, outcome, read_count in ((1, "hit", 1), (4, "read_only", 0)):
        other.write("v.h", f"#define V {value}")
        other.zero()
        foreign.calls.clear()
        other.same_as_bare("gcc -c f0.c")
        assert other.counts() == {outcome: 1}
        assert len(foreign.take_calls("GetActionResult")) == 1
        assert len(foreign.take_calls("BatchReadBlobs")) == read_count


def test_a_hit_keeps_its_files_alive(w, other, foreign):
    w.must("kiln-cc gcc -c f0.c")
    w.kiln("cache flush")
    foreign.calls.clear()
    other.must("kiln-cc gcc -c f0.c")
    (request,) = wait_for(lambda: foreign.take_calls("FindMissingBlobs"))
    assert request.blob_digests[0].hash == digest(objects(w)["f0.o"])["hash"]


def test_a_command_that_is_quicker_than_the_store_does_not_wait_for_it(w, foreign):
    w.env["KILN_REMOTE_READ_ONLY"] = "1"
    foreign.look_up_seconds = 1
    assert job(w, "make -s -j3", env={"KILN_PREFETCH_SIZE": "0"})["skipped_count"] > 0
    assert "remote_far" in {miss["cause"]["kind"] for miss in w.why()["misses"]}


@pytest.mark.parametrize("fault", ["cut", "silent"])
def test_a_store_that_dies_during_the_prefetch(w, other, store, fault):
    join(store.url, w, other)
    job(w)
    with DelayProxy(store.port, 0) as proxy:
        other.env |= {"KILN_REMOTE": f"grpc://{proxy.address}", "KILN_REMOTE_READ_ONLY": "1"}
        assert job(other)["hit_count"] == COUNT
        other.kiln("down")
        other.env["KILN_REMOTE_TIMEOUT_MS"] = "300"
        proxy.fail_after(proxy.bytes_to_client - 3000, fault)
        assert job(other)["hit_count"] < COUNT
