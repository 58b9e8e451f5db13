"""kiln cache why names the cause of each miss."""

import os
import re

import pytest
from harness import wait_for

COMMAND = "gcc -Ia -Ib -O1 -c m.c"


@pytest.fixture(autouse=True)
def project(w):
    w.write("m.c", "#include <v.h>")
    w.write("b/v.h", "int v;")
    (w / "a").mkdir()


def cause_of(w, command, **options):
    w.run(f"kiln-cc {command}", **options)
    cause = w.why()["misses"][0]["cause"]
    return cause["kind"], cause["subject"].replace(f"{w.dir}/", "")


@pytest.mark.parametrize(
    "change, command, env, expected",
    [
        ("echo 'int m;' >>m.c", COMMAND, {}, ("file_changed", "m.c")),
        ("echo 'int w;' >b/v.h", COMMAND, {}, ("file_changed", "b/v.h")),
        ("echo 'int w;' >a/v.h", COMMAND, {}, ("file_appeared", "a/v.h")),
        ("mv b/v.h .; ln -s ../v.h b", COMMAND, {}, ("file_changed", "b/v.h")),
        ("", COMMAND.replace("-O1", "-O2"), {}, ("flag_differs", "-O2 in place of -O1")),
        ("", f"{COMMAND} -g", {}, ("flag_differs", "-g was added")),
        ("", "gcc -Ia -Ib -c m.c", {}, ("flag_differs", "-O1 was removed")),
        ("", "gcc -Ib -Ia -O1 -c m.c", {}, ("flag_differs", "the same ones are in another order")),
        ("", COMMAND, {"CPATH": "c"}, ("variable_differs", "CPATH")),
        (
            "",
            COMMAND.replace("gcc", "clang"),
            {},
            ("compiler_changed", "/usr/bin/clang in place of /usr/bin/gcc"),
        ),
        ("", f"{COMMAND} -o other.o", {}, ("first_seen", "")),
        ("", COMMAND, {"KILN_RECOMPUTE": "1"}, ("recomputed", "")),
        ("echo '// __DATE__' >b/v.h", COMMAND, {}, ("file_changed", "b/v.h")),
        ("echo 'char d[] = __DATE__;' >b/v.h", COMMAND, {}, ("uncacheable", "b/v.h")),
        ("echo '// GCC dependency' >b/v.h", COMMAND, {}, ("uncacheable", "b/v.h")),
        ("", f"{COMMAND} -ftime-report", {}, ("uncacheable", "-ftime-report")),
        ("chmod a-w m.o", COMMAND, {}, ("output_blocked", "")),
    ],
)
def test_causes(w, change, command, env, expected):
    assert cause_of(w, COMMAND) == ("first_seen", "")
    w.must(["sh", "-c", change])
    w.kiln("down")
    assert cause_of(w, command, env=env) == expected


def test_a_header_that_was_removed(w):
    w.write("a/v.h", "int w;")
    cause_of(w, COMMAND)
    (w / "a/v.h").unlink()
    assert cause_of(w, COMMAND) == ("file_removed", "a/v.h")


def test_the_compiler_changed_under_its_name(w):
    for target in ("gcc", "clang"):
        w.link("bin/cc", f"/usr/bin/{target}")
        cause = cause_of(w, "bin/cc -Ib -c m.c")
    assert cause == ("compiler_changed", "bin/cc")


def test_a_variable_that_a_script_might_read(w):
    w.script("cc", 'exec gcc -Ib "$@"')
    cause_of(w, "./cc -c m.c")
    for value in "12":
        assert cause_of(w, "./cc -c m.c", env={"KNOB": value}) == ("variable_differs", "KNOB")


@pytest.mark.parametrize("area", ["commands", "artifacts"])
@pytest.mark.parametrize("kind", ["evicted", "damaged"])
def test_stored_files(w, area, kind):
    cause_of(w, COMMAND)
    w.kiln("down")
    for path in w.stored_files(area):
        path.unlink() if kind == "evicted" else os.truncate(path, 100)
    assert cause_of(w, COMMAND) == (kind, "")


def test_a_real_eviction(w):
    w.env["KILN_MAX_SIZE"] = "300K"
    w.write("b/v.h", "char large[200000] = {1};")
    cause_of(w, COMMAND)
    w.write("other.c", "char other[200000] = {2};")
    w.must("kiln-cc gcc -c other.c")
    wait_for(lambda: w.stats()["evicted_file_count"], "the eviction")
    assert cause_of(w, COMMAND) == ("evicted", "")


def test_causes_are_ranked_by_their_cost(w):
    for name in "xyz":
        w.write(f"{name}.c", "#include <v.h>")
        w.must(f"kiln-cc gcc -Ib -c {name}.c")
    w.zero()
    assert w.kiln("cache why") == "No recent miss.\n"
    w.write("b/v.h", "int w;")
    for name in "xyz":
        w.must(f"kiln-cc gcc -Ib -c {name}.c")
    w.must("ar rc empty.a")
    w.must("kiln-cc ar t empty.a")
    lines = w.must("kiln cache why").stdout.decode().splitlines()
    assert re.fullmatch(r"b/v.h changed: 3 compiles, [\d.]+ m?s", lines[0])
    assert lines[1:] == ["uncacheable: nothing to compile, link or archive: 1 compile"]


def test_misses_are_found_by_source_or_by_any_output(w):
    (w / "out é").mkdir()
    w.must("kiln-cc gcc -Ib -MD -c m.c -o 'out é/m.o'")
    w.write("am.c", "int x;")
    w.must("kiln-cc gcc -c am.c")
    for name in ("m.c", "./m.c", f"{w.dir}/m.c", "'out é/m.o'", "m.o", "'out é/m.d'", "-- m.c"):
        (miss,) = w.why(name)["misses"]
        assert miss["source"] == str(w / "m.c") and miss["duration_ns"] > 0
    assert w.why("m.c am.o")["miss_count"] == 2
    text = w.must("kiln cache why m.c").stdout.decode()
    assert re.search(r"gcc m.c -> out é/m.o, .*\n    first seen\n", text)
    assert "No recent miss has" in w.must("kiln cache why other.c").stdout.decode()


def test_a_path_that_is_not_utf_8(w):
    (w.dir / os.fsdecode(b"\xff.c")).write_text("int x;")
    w.must([b"kiln-cc", b"gcc", b"-c", b"\xff.c"])
    assert w.why()["misses"][0]["source"].endswith("/?.c")


def test_damage_to_the_log_loses_only_what_it_touches(w):
    for level in "012":
        w.must(f"kiln-cc gcc -Ib -O{level} -c m.c")
    w.settle()
    log = w.kiln_dir / "cache/misses"
    content = bytearray(log.read_bytes())
    assert content.startswith(b"KILNMISS\x01")
    content[20] ^= 1
    log.write_bytes(content)
    assert w.why()["miss_count"] == 2


def test_secrets_in_flags_are_neither_shown_nor_kept(w):
    w.write("m.c", "int x;")
    for secret in ("first-hunter2", "second-hunter2"):
        w.must(f"kiln-cc gcc -DAPI_KEY={secret} -c m.c")
    assert "-DAPI_KEY=*** in place of -DAPI_KEY=***" in w.kiln("cache why")
    w.must("kiln-cc gcc -DPLAIN=third-hunter2 -c m.c", env={"DEPLOY_TOKEN": "third-hunter2"})
    assert "-DPLAIN=***" in w.kiln("cache why")
    w.kiln("down")
    kept = (path for path in w.kiln_dir.rglob("*") if path.is_file())
    assert [path for path in kept if b"hunter2" in path.read_bytes()] == []
