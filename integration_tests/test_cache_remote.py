"""kiln-cache as a shared store's client. `w` and `other` are two machines."""

import contextlib
import json
import os
import random
import shutil
import signal

import pytest
from foreign_cache import ForeignCache
from harness import IMPATIENT, FULL, large_source, process_state, skipping_clock, suspend, wait_for
from machine import rust_bin
from store_harness import digest, secure_flags

# For a new source: its manifest, and the record of its commands.
WRITES = 2
COMPILE = "gcc -c m.c -o m.o"


def join(url, *machines):
    for machine in machines:
        machine.env["KILN_REMOTE"] = url
        machine.env["KILN_REMOTE_TIMEOUT_MS"] = "10000"
        machine.env["KILN_REMOTE_COMPRESSION"] = "1"
        machine.write("Makefile")
        machine.write("m.c", '#include "v.h"', "int v = V;")
        machine.write("v.h", "#define V 1")


@pytest.fixture
def farm(w, other, store):
    join(store.url, w, other)
    return store


@pytest.fixture
def foreign(w, other):
    with contextlib.closing(ForeignCache()) as cache:
        join(cache.url, w, other)
        yield cache


def remote_counts(machine):
    stats = machine.stats().items()
    names = {key: key.removeprefix("remote_").removesuffix("_count") for key, _ in stats}
    return {names[k]: v for k, v in stats if k.startswith("remote_") and k.endswith("_count") and v}


def publish(machine, command, **options):
    machine.same_as_bare(command, **options)
    machine.kiln("cache flush")
    assert remote_counts(machine) == {"miss": 1, "upload": 1}
    machine.zero()


def fetch(machine, command, **options):
    effect = machine.same_as_bare(command, **options)
    assert remote_counts(machine) == {"hit": 1}, machine.why()
    machine.zero()
    return effect


def cause_of_miss(machine, command, **options):
    machine.same_as_bare(command, **options)
    assert machine.counts() == {"miss": 1}
    cause = machine.why()["misses"][0]["cause"]
    machine.kiln("cache flush")
    machine.zero()
    return f"{cause['kind']}: {cause['text']}"


@pytest.mark.parametrize(
    "flags",
    [
        "-c m.c",
        "-S m.c",
        "-c m.c n.c -MD",
        "-c m.c -o out/m.c.o -MD -MF deps/other.d -Wall",
        "-c m.c -o out/m.o -g -gsplit-dwarf",
        "-E m.c -o m.i",
        "m.c n.c",
        "-nostdlib -shared -o out/app -lm -Wl,-Map,deps/link.map",
    ],
)
def test_a_compile_is_a_hit_on_another_machine(w, other, farm, cc, flags):
    for machine in (w, other):
        machine.env["KILN_REMAP"] = "1"
        machine.write(
            "n.c", "int main(void) { int unused; }", large_source().replace("200000", "2000000")
        )
        machine.write("out/keep"), machine.write("deps/keep")
    # These outputs hold the directory, so the second machine has the checkout in the same place.
    if "-g" in flags or "-E" in flags:
        w.env["KILN_REMAP"] = other.env["KILN_REMAP"] = "0"
        other.dir = w.dir
    publish(w, f"{cc} {flags}")
    fetch(other, f"{cc} {flags}")
    farm.kill()
    other.check(f"{cc} {flags}", "hit")


@pytest.mark.parametrize("setting, is_compressed", [("", False), ("0", False), ("1", True)])
def test_compression_is_for_other_hosts_unless_asked_for(
    w, store, start_proxy, setting, is_compressed
):
    proxy = start_proxy(store.port)
    join(f"grpc://127.0.0.1:{proxy.port}", w)
    w.env |= {"KILN_REMOTE_COMPRESSION": setting, "http_proxy": "http://127.0.0.1:1"}
    w.write("m.c", large_source().replace("200000", "2000000"))
    publish(w, COMPILE)
    w.kiln("cache clear")
    fetch(w, COMPILE)
    assert (proxy.byte_count < 200_000) if is_compressed else (proxy.byte_count > 4_000_000)


def test_archives_and_rust(w, other, farm):
    for machine in (w, other):
        machine.env["PATH"] = f"{rust_bin()}:{machine.env['PATH']}"
        machine.write("my-app.rs", "fn main() {}")
        machine.write("out/keep")
        machine.must(COMPILE)
    other.dir = w.dir
    for command in (
        "ar rcs x.a m.o",
        "rustc my-app.rs",
        "rustc my-app.rs --crate-type lib --emit=dep-info=out/d,link,metadata",
        "rustc my-app.rs --crate-name x -C extra-filename=-1f --out-dir out --emit=dep-info,link",
    ):
        publish(w, command)
        fetch(other, command)


def test_an_entry_is_checked_against_the_local_files(w, other, farm):
    command = f"{COMPILE} -Ifirst -Isecond"
    for machine in (w, other):
        machine.write("second/v.h", (machine / "v.h").read_text())
        (machine / "v.h").unlink()
    publish(w, command)
    other.write("second/v.h", "#define V 2")
    assert (
        cause_of_miss(other, command)
        == f"other_machine: the shared store has it, but {other.dir}/second/v.h changed"
    )
    other.kiln("cache clear")
    shutil.copy(w / "second/v.h", other / "second")
    other.write("first/v.h", "#define V 3")
    assert "first appeared" in cause_of_miss(other, command)
    # All three versions are there by now.
    other.kiln("cache clear")
    shutil.rmtree(other / "first")
    fetch(other, command)
    w.write("second/v.h", "#define V 2")
    fetch(w, command)


def test_the_toolchain_is_checked_too(w, other, farm):
    assembler = w.root / "tools/as"
    assembler.parent.mkdir()
    shutil.copy("/usr/bin/as", assembler)
    command = f"{COMPILE} -B{assembler.parent}"
    publish(w, command)
    with open(assembler, "ab") as file:
        file.write(b"patched")
    assert cause_of_miss(other, command).endswith(f"the compiler changed: {assembler}")


def test_a_path_in_the_output_is_explained(w, other, farm):
    publish(w, f"{COMPILE} -g")
    other.must(f"kiln-cc {COMPILE} -g")
    assert "KILN_REMAP=1" in other.why()["misses"][0]["cause"]["text"]
    assert other.stats()["remote_download_bytes"] == 0


@pytest.mark.parametrize(
    "flags", ["-Wa,-al=listing.txt", "-save-temps", "-fdump-tree-original=sub/m.dump"]
)
def test_a_result_with_other_outputs_stays_local(w, farm, flags):
    w.write("sub/keep")
    w.must(f"kiln-cc {COMPILE} {flags}")
    w.kiln("cache flush")
    assert remote_counts(w) == {"miss": 1, "kept_local": 1}
    assert farm.stats()["blob_write_count"] == 0


def test_a_result_that_depends_on_the_whole_environment_stays_local(w, farm):
    w.script("cc", 'exec gcc "$@"')
    w.must("kiln-cc ./cc -c m.c")
    assert remote_counts(w) == {"miss": 1, "kept_local": 1}


def test_a_macro_that_can_ask_for_the_hosts_name_stays_local(w, farm):
    w.env["PATH"] = f"{rust_bin()}:{w.env['PATH']}"
    w.write(
        "p.rs",
        "extern crate proc_macro;",
        'extern "C" { fn gethostname(name: *mut u8, size: usize) -> i32; }',
        "#[proc_macro] pub fn g(_: proc_macro::TokenStream) -> proc_macro::TokenStream {",
        "    let mut name = [0; 99]; unsafe { gethostname(name.as_mut_ptr(), 99) };",
        "    name[0].to_string().parse().unwrap() }",
    )
    w.write("l.rs", "pub static V: u8 = p::g!();")
    w.must("rustc --edition 2021 --crate-type proc-macro p.rs")
    w.must("kiln-cc rustc --edition 2021 --crate-type lib l.rs --extern p=libp.so")
    assert remote_counts(w) == {"miss": 1, "kept_local": 1}


def test_an_entry_that_is_gone_hides_no_other(w, other, foreign):
    foreign.keeps_metadata = False
    for value in (1, 2, 3):
        w.write("v.h", f"#define V {value}")
        publish(w, COMPILE)
    (manifest,) = foreign.manifests()
    for file in manifest.output_files[:2]:
        del foreign.blobs[file.digest.hash]
    fetch(other, COMPILE)


def test_a_store_that_cannot_write_still_gives_its_hits(w, other, foreign):
    publish(w, COMPILE)
    foreign.is_broken_for_writes = True
    assert compile_some(other, 0, 3) == ""
    assert b"not uploaded: 3; grpc://" in (warning := other.run("kiln cache flush").stderr)
    assert b"read-only" in warning and not other.stats()["remotes"][0]["is_away"]
    other.zero()
    fetch(other, COMPILE)


def test_a_store_that_is_slow_but_within_the_timeout_is_left_alone_too(w, foreign):
    w.env |= {"KILN_REMOTE_TIMEOUT_MS": "2000", "KILN_REMOTE_READ_ONLY": "1"}
    foreign.look_up_seconds = 1.1
    assert "took too long" in compile_some(w, 0, 2)


def test_any_cache_that_speaks_the_api_will_do(w, other, foreign):
    for machine in (w, other):
        machine.write("n.c", large_source(), "#warning on stderr")
    publish(w, "gcc -c m.c n.c -MD")
    assert fetch(other, "gcc -c m.c n.c -MD").stderr


@pytest.mark.parametrize(
    "forged",
    [
        "out/../../abc.o",
        "out/./././abc.o",
        "out/abcdefghz.o",
        "out/abcdefghi.c",
        "out/abcdefghi.sh",
        "out/abcdefghi.d/x",
        "lnk/abcdefghi.o",
        "./././././././.o",
    ],
)
def test_an_entry_writes_nothing_but_the_commands_outputs(w, other, foreign, forged):
    command = "gcc -c m.c -o out/abcdefghi.o"
    for machine in (w, other):
        machine.write("out/abcdefghi.d/keep")
        machine.link("lnk", "out")
    publish(w, command)
    sized = lambda name: bytes([len(path := f"{w.dir}/{name}\0".encode())]) + path  # noqa: E731

    def forge(entry):
        """Keeps the size of the result, whose first number is the compile's time."""
        old, new = sized("out/abcdefghi.o"), sized(forged)
        at = entry.rindex(old)
        start = next(
            i for i in range(at, 0, -1) if entry[i - 2] - 128 + 128 * entry[i - 1] == len(entry) - i
        )
        size = len(entry) - start + len(new) - len(old)
        return (
            entry[: start - 2]
            + bytes([size % 128 + 128, size // 128])
            + entry[start:].replace(old, new)
        )

    foreign.rewrite_entry(forge)
    before = set(other.root.rglob("*.o"))
    assert "does not name its output" in cause_of_miss(other, command)
    assert set(other.root.rglob("*.o")) == before


@pytest.mark.parametrize("harm", ["changed", "longer", "gone"])
@pytest.mark.parametrize("size", [10, 200_000])
def test_a_wrong_blob_is_never_delivered(w, other, foreign, harm, size):
    for machine in (w, other):
        machine.write("m.c", f'char table[{size}] = "PAYLOAD";')
    publish(w, COMPILE)
    w.must(COMPILE)
    good = (w / "m.o").read_bytes()
    del foreign.blobs[digest(good)["hash"]]
    if harm != "gone":
        foreign.blobs[digest(good)["hash"]] = good.replace(
            b"PAYLOAD", b"PAYLOAF" if harm == "changed" else b"PAYLOADS"
        )
    assert "could not be fetched" in cause_of_miss(other, COMPILE)


def test_mangled_entries_do_the_daemon_no_harm(w, other, foreign):
    publish(w, COMPILE)
    original = []
    foreign.rewrite_entry(lambda entry: original.append(entry) or entry)
    chance = random.Random(1)
    other.env["KILN_READ_ONLY"] = "1"
    pid = other.daemon_pid()
    for _ in range(1000 if FULL else 40):
        entry = bytearray(original[0])
        for _ in range(chance.choice([1, 1, 3, 20])):
            at = chance.choice(
                [chance.randrange(41, 200), -chance.randrange(1, 300), chance.randrange(len(entry))]
            )
            entry[at] = chance.choice([0, 1, 255, entry[at] ^ 1 << chance.randrange(8)])
        foreign.rewrite_entry(lambda _: bytes(entry[: chance.choice([None, None, None, at])]))
        assert other.effect(f"kiln-cc {COMPILE}").status == 0
        assert [
            path.name for path in other.root.iterdir() if path.name not in ("work", "kiln")
        ] == []
    assert other.daemon_pid() == pid


def test_two_writers_of_one_key(w, other, farm):
    other.write("v.h", "#define V 2")
    for _ in range(5):
        for machine in (w, other):
            machine.kiln("cache clear")
        env = {"KILN_RECOMPUTE": "1"}
        assert [
            p.wait()
            for p in [
                m.start(f"kiln-cc {COMPILE}", env, stdout=None, stderr=None) for m in (w, other)
            ]
        ] == [0, 0]
        for machine in (w, other):
            machine.kiln("cache flush"), machine.kiln("cache clear"), (machine / "m.o").unlink()
            machine.same_as_bare(COMPILE)
    assert remote_counts(w).get("hit", 0) + remote_counts(other).get("hit", 0) >= 5


def compile_some(machine, first, count):
    """Returns what they printed."""
    for i in range(first, first + count):
        machine.write(f"{i}.c", f"int v{i};")
    return b"".join(
        machine.must(f"kiln-cc gcc -c {i}.c").stderr for i in range(first, first + count)
    ).decode()


def start_daemon_with_clock(w):
    """Gives the file whose size sets its clock ahead. A launcher would pass no preload on."""
    clock = w.root / "clock"
    clock.touch()
    for directory in w.kiln_dir, w.kiln_dir / "run":
        directory.mkdir(0o700)
    env = IMPATIENT | skipping_clock(w, ahead_by=clock) | {"KILN_REMOTE": ""}
    with open(w.kiln_dir / "run/cache.log", "w") as log:
        w.start("kiln-cache", env=env, stdout=log, stderr=log)
    wait_for(w.daemon_pids, "the daemon")
    return clock


def start_impatient_daemon(w):
    w.write("first.c")
    w.must("kiln-cc gcc -c first.c", env=IMPATIENT | {"KILN_REMOTE": ""})
    w.zero()


@pytest.mark.parametrize("trouble", ["dead", "hung", "slow"])
def test_a_store_in_trouble_is_asked_once_and_used_again_when_it_answers(
    w, store, start_proxy, trouble
):
    proxy = start_proxy(store.port)
    join(f"grpc://127.0.0.1:{proxy.port}", w)
    w.env["KILN_REMOTE_TIMEOUT_MS"] = "1500"
    clock = start_daemon_with_clock(w)
    if trouble == "dead":
        store.kill()
    elif trouble == "hung":
        proxy.flowing.clear()
    else:
        proxy.delay = 1
    printed = compile_some(w, 0, 5)
    assert printed.count("compiling without the shared store: grpc://") == printed.count("\n") == 1
    assert remote_counts(w) == {"error": 1, "skipped": 4}
    assert {miss["cause"]["kind"] for miss in w.why()["misses"]} == {"remote_away"}
    assert "has 5 uploads to come, and is away" in w.kiln("cache stats")
    flushed = w.run("kiln cache flush --json")
    assert flushed.returncode == 1 and json.loads(flushed.stdout)["pending_count"] == 5

    os.truncate(clock, 5)  # for so long, the daemon gathers a source's commands
    proxy.delay = 0
    proxy.flowing.set()
    if trouble == "dead":
        store.start()
    wait_for(lambda: store.stats()["action_write_count"] == 5 * WRITES, "the uploads")


def test_a_store_that_was_restarted_meanwhile_costs_nothing(w, farm):
    publish(w, COMPILE)
    farm.kill(), farm.start()
    w.kiln("cache clear")
    fetch(w, COMPILE)


@pytest.mark.parametrize("ending", ["down", "SIGTERM"])
def test_uploads_run_in_the_background_and_are_flushed_at_the_end(w, store, start_proxy, ending):
    proxy = start_proxy(store.port)
    join(f"grpc://127.0.0.1:{proxy.port}", w)
    w.env["KILN_RECOMPUTE"] = "1"
    proxy.flowing.clear()
    assert compile_some(w, 0, 8) == ""
    assert w.stats()["remotes"][0]["pending_count"] == 8
    pid = w.daemon_pid()
    proxy.delay = 0.02
    proxy.flowing.set()
    if ending == "down":
        assert w.must("kiln down").stderr == b""
    else:
        os.kill(pid, signal.SIGTERM)
        wait_for(lambda: not process_state(pid))
    assert store.stats()["action_write_count"] == 8 * WRITES


def test_a_flush_outlasts_a_restart_of_the_store(w, farm):
    farm.kill()
    compile_some(w, 0, 2)
    down = w.start("kiln down")
    farm.start()
    assert down.communicate() == (b"", b"") and farm.stats()["action_write_count"] == 2 * WRITES


def test_a_flush_gives_up_on_a_hung_store(w, farm):
    w.env |= {"KILN_RECOMPUTE": "1", "KILN_REMOTE_TIMEOUT_MS": "1000"}
    start_impatient_daemon(w)
    compile_some(w, 0, 1)
    # On a busy machine, even a store that works can miss so short a timeout.
    wait_for(lambda: w.run("kiln cache flush").returncode == 0, "the first upload")
    suspend(farm.process.pid)
    compile_some(w, 1, 1)
    warning = w.must("kiln down").stderr
    farm.process.send_signal(signal.SIGCONT)
    assert b"not uploaded: 1" in warning and b"took too long" in warning


def test_down_tells_of_what_it_could_not_upload(w, farm):
    farm.kill()
    start_impatient_daemon(w)
    compile_some(w, 0, 2)
    assert b"entries not uploaded: 2; grpc://" in w.must("kiln down").stderr
    assert remote_counts(w)["upload_failed"] == 2


def test_an_entry_too_large_for_the_store_fails_alone(w, start_store):
    join(start_store("--max-size 150K").url, w)
    w.write("n.c", large_source())
    w.must("kiln-cc gcc -c n.c")
    assert b"size limit" in w.run("kiln cache flush").stderr
    w.zero()
    publish(w, COMPILE)


def test_developers_read_and_ci_writes(w, other, start_store):
    flags, authority = secure_flags(w)
    store = start_store(flags)
    join(f"grpcs://{store.address}", w, other)
    for machine, token in ((w, "writer-secret"), (other, "reader-secret")):
        machine.env |= {"KILN_TLS_CA": str(authority.certificate), "KILN_TOKEN": token}
    publish(w, COMPILE)
    fetch(other, COMPILE)
    assert compile_some(other, 0, 2) == "" and other.must("kiln cache flush").stderr == b""
    assert remote_counts(other) == {"miss": 2} and store.stats()["action_write_count"] == WRITES
    # It has the launcher observe itself, and LeakSanitizer does not work under a tracer.
    doctor = "env ASAN_OPTIONS=detect_leaks=0 kiln doctor"
    assert "takes no uploads" in other.must(doctor).stdout.decode()

    other.env["KILN_TOKEN"] = "wrong-secret"
    assert "does not know this token" in compile_some(other, 2, 1)
    assert b"does not know this token" in other.run(doctor).stdout
    for machine in (w, other):
        machine.settle()
        stored = (path.read_bytes() for path in machine.kiln_dir.rglob("*") if path.is_file())
        assert not any(b"-secret" in data for data in stored)


def test_each_command_goes_by_its_own_variables(w, farm, start_store):
    second = start_store()
    for i, env in enumerate(
        [{"KILN_REMOTE": ""}, {"KILN_REMOTE_READ_ONLY": "1"}, {}, {"KILN_REMOTE": second.url}]
    ):
        w.write(f"{i}.c", f"int v{i};")
        w.must(f"kiln-cc gcc -c {i}.c", env=env)
    w.kiln("cache flush")
    assert remote_counts(w) == {"miss": 3, "upload": 2}
    assert [store.stats()["action_write_count"] for store in (farm, second)] == [WRITES] * 2
    # As CI jobs with a token each.
    for i in range(4, 24):
        w.env["KILN_TOKEN"] = f"job{i}"
        assert compile_some(w, i, 1) == ""
        w.kiln("cache flush")
    assert farm.stats()["action_write_count"] == 21 * WRITES


@pytest.mark.parametrize(
    "env, words",
    [
        ({"KILN_REMOTE": "127.0.0.1:1"}, "is not grpc://HOST:PORT"),
        ({"KILN_TOKEN_FILE": "token"}, "absolute"),
        ({"KILN_TOKEN_FILE": "/absent/token"}, "No such file"),
        ({"KILN_REMOTE_TIMEOUT_MS": "2s"}, "KILN_REMOTE_TIMEOUT_MS"),
    ],
)
def test_wrong_settings_are_named_once_and_the_local_cache_works(w, farm, env, words):
    w.env |= env
    printed = compile_some(w, 0, 2)
    assert words in printed and printed.count("\n") == 1
    assert compile_some(w, 0, 2) == "" and w.counts() == {"miss": 2, "hit": 2}
