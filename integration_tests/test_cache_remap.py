"""KILN_REMAP beside other caches, and without Kiln's own."""

import os
import shutil

import pytest
from build_harness import build, use_rust, write_crate
from machine import installed

REMAP = {"KILN_REMAP": "1"}


def project(w):
    (w / ".git").mkdir()
    w.write("m.c", "const char *f = __FILE__;")


@pytest.fixture
def ccache(w):
    project(w)
    w.env["CCACHE_DIR"] = str(w.root / "ccache")
    w.env["CCACHE_SLOPPINESS"] = "include_file_mtime,include_file_ctime"
    return installed("ccache")


@pytest.mark.parametrize(
    "command",
    [
        "kiln build --quiet -- CCACHE gcc",
        "kiln build --quiet -- ROOT/links/gcc",
        "kiln-cc CCACHE gcc",
        "env CCACHE_PREFIX=kiln-cc CCACHE gcc",
        "env CCACHE_PREFIX=ROOT/wrapper CCACHE gcc",
        "env CCACHE_PREFIX=kiln-cc ROOT/links/gcc",
        "env CCACHE_PREFIX=kiln-cc ROOT/copy/gcc",
        "env CCACHE_PREFIX=kiln-cc KILN_DISABLE=1 CCACHE gcc",
    ],
)
def test_remapped_objects_stay_out_of_another_cache(w, ccache, command):
    w.link("links/gcc", ccache)
    w.script("wrapper", 'kiln-cc "$@"', "exit")
    w.write("copy/gcc")
    shutil.copy(ccache, w / "copy/gcc")
    w.link("lib", os.path.join(os.path.dirname(os.path.realpath(ccache)), "../lib"))
    env = {"CCACHE_PATH": f"/usr/bin:{w.bin}"}
    command = command.replace("CCACHE ", f"{ccache} ").replace("ROOT", str(w.dir))
    w.must(f"{command} -g -c {w.dir}/m.c", env=env | REMAP)
    (w / "m.o").unlink()
    w.must(f"{ccache} gcc -g -c {w.dir}/m.c", env=env)
    assert b"kiln-source" not in (w / "m.o").read_bytes()


def kept_by(directory):
    """The results in another cache's directory."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return [path for path in files if len(path.name) > 25 and "tmp" != path.parent.name]


@pytest.fixture
def on_path(w, ccache):
    w.link("../tools/ccache", ccache)
    w.link("../links/gcc", ccache)
    w.env["PATH"] = f"{w.root}/tools:{w.env['PATH']}"


@pytest.mark.parametrize(
    "command",
    [
        "kiln build --quiet -- ccache gcc",
        "kiln build --quiet -- sh -c 'exec ccache gcc $0 $@'",
        "kiln build --quiet -- ccache max_size=1G debug_dir=/tmp ccache gcc",
        "kiln build --quiet -- ccache kiln-cc gcc",
        "env CCACHE_PREFIX=kiln-cc kiln build --quiet -- ccache gcc",
        "kiln build --quiet -- ../links/gcc",
        "env CCACHE_NOHASHDIR=1 CCACHE_BASEDIR= kiln-cc ccache gcc",
    ],
)
def test_ccache_is_passed_over(w, on_path, command):
    w.write("../ccache/ccache.conf", "# Its size.", "max_size = 5G", "", "base_dir =")
    for _ in range(2):
        w.must(f"{command} -g -c {w.dir}/m.c", env=REMAP)
        assert b"/kiln-source" in (w / "m.o").read_bytes()
    assert w.counts() == {"miss": 1, "hit": 1}
    assert os.listdir(w.root / "ccache") == ["ccache.conf"]


@pytest.mark.parametrize(
    "configure, command",
    [
        ("true", "make CC='ccache gcc' m.o"),
        (
            "cmake -B out -DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_C_COMPILER_WORKS=1",
            "make -C out",
        ),
        ("meson setup out", "ninja -C out"),
    ],
)
def test_a_project_that_names_ccache_is_counted_once(w, on_path, configure, command):
    w.write("CMakeLists.txt", "project(p C)", "add_library(m OBJECT m.c)")
    w.write("meson.build", "project('p', 'c')", "static_library('m', 'm.c')")
    w.must(configure, env={"CCACHE_DISABLE": "1"})
    if "meson" in configure:
        assert "ccache cc" in (w / "out/build.ninja").read_text()
    commands = build(w, command)["commands"]
    assert [c["outcome"] for c in commands if c["action"] != "ACTION_ARCHIVE"] == ["OUTCOME_MISS"]
    assert kept_by(w.root / "ccache") == []


def test_sccache_is_passed_over(w):
    use_rust(w)
    write_crate(w, "app", "fn main() {}", kind="main")
    # With this, a server that did start would fail at once.
    env = {"SCCACHE_SERVER_UDS": str(w / "absent/socket"), "SCCACHE_DIR": str(w.root / "sccache")}
    env |= {"RUSTC_WRAPPER": installed("sccache"), "CARGO_INCREMENTAL": "0"}
    assert list(build(w, "cargo build --offline", env=env).outcomes.values()) == ["MISS"]
    assert not (w.root / "sccache").exists()
    assert build(w, [installed("sccache"), "--version"]).stdout.startswith(b"sccache ")


@pytest.mark.parametrize(
    "start, path, setting",
    [
        ("env CCACHE_BASEDIR=ROOT BUILD ccache gcc", None, None),
        ("env CCACHE_BASEDIR=ROOT BUILD ../links/gcc", None, None),
        ("env CCACHE_BASEDIR=ROOT kiln-cc ../links/gcc", None, None),
        ("env CCACHE_BASEDIR=ROOT kiln-cc ccache gcc", None, None),
        ("env CCACHE_COMPILER=clang BUILD ccache gcc", None, None),
        ("env CCACHE_PREFIX=ROOT/prefix BUILD ccache gcc", None, None),
        ("env KILN_DISABLE=1 BUILD ccache gcc", None, None),
        ("env KILN_DISABLE=1 BUILD ../links/gcc", None, None),
        ("env KILN_DISABLE=1 kiln-cc ccache gcc", None, None),
        ("BUILD ccache compiler=clang gcc", None, None),
        ("BUILD ccache gcc --ccache-skip -DX", None, None),
        ("BUILD ccache gcc", "../ccache/ccache.conf", "base_dir = ROOT"),
        ("env CCACHE_CONFIGPATH=ROOT/settings BUILD ccache gcc", "settings", "compiler = clang"),
        ("env CCACHE_CONFIGPATH2=ROOT/settings BUILD ccache gcc", "settings", "compiler = clang"),
    ],
)
def test_ccache_stays_where_it_could_change_the_result(w, on_path, start, path, setting):
    w.script("prefix", 'exec "$@" -g')
    if path:
        w.write(path, setting.replace("ROOT", str(w.dir)))
    command = f"{start.replace('ROOT', str(w.dir))} -c {w.dir}/m.c"
    through = w.effect(command.replace("BUILD", "kiln build --quiet --"))
    assert through.status == 0 and kept_by(w.root / "ccache")
    assert sum(w.counts().values()) <= 1
    alone = command.replace("BUILD", "").replace("kiln-cc", "")
    assert through == w.effect(alone, env={"CCACHE_RECACHE": "1"})


def test_ccache_keeps_its_own_commands(w, on_path):
    assert b"Cache size" in build(w, "ccache -s").stdout
    assert w.counts() == {}


@pytest.mark.parametrize("command", ["ccache kiln-cc gcc", "ccache max_size=1G ../ours/gcc"])
def test_ccache_before_the_launcher_steps_aside(w, on_path, command):
    w.link("../ours/gcc", w.bin / "kiln-cc")
    for _ in range(2):
        assert w.must(f"{command} -g -c {w.dir}/m.c", env=REMAP).stderr == b""
        assert b"/kiln-source" in (w / "m.o").read_bytes()
    assert w.counts() == {"miss": 1, "hit": 1} and kept_by(w.root / "ccache") == []


def test_ccache_before_the_launcher_stays_where_it_could_change_the_result(w, on_path):
    env = {"CCACHE_BASEDIR": str(w.dir)}
    through = w.effect(f"ccache kiln-cc gcc -g -c {w.dir}/m.c", env=env)
    assert through == w.effect(f"ccache gcc -g -c {w.dir}/m.c", env=env)
    assert w.counts() == {"miss": 1}


def test_ccache_reports_a_compiler_that_is_absent(w, on_path):
    assert w.same_as_bare("ccache gcc-99 -c m.c").status == 1


@pytest.mark.parametrize("name, remaps", [("sccache", False), ("distcc", False), ("timer", True)])
def test_other_caches_are_known_by_their_names(w, name, remaps):
    project(w)
    shutil.copy("/bin/sh", w / name)
    w.must([w / name, "-c", f"kiln-cc gcc -c {w.dir}/m.c; exit"], env=REMAP)
    assert (b"/kiln-source" in (w / "m.o").read_bytes()) == remaps


@pytest.mark.parametrize("way", ["kiln-cc gcc", "kiln build --quiet -- gcc", "kiln-cc ./wrapper"])
def test_disabling_the_cache_keeps_the_remap(w, way):
    project(w)
    w.script("wrapper", 'exec kiln-cc gcc "$@"')
    objects = []
    for env in (REMAP, REMAP | {"KILN_DISABLE": "1"}):
        w.must(f"{way} -g -c {w.dir}/m.c", env=env)
        objects.append((w / "m.o").read_bytes())
    assert objects[0] == objects[1] and (b"/kiln-source" in objects[0]) == way.endswith("gcc")


# A whole compiler cache: it keeps m.o under the command's words.
SMALL_CACHE = """import hashlib, os, shutil, subprocess, sys
kept = hashlib.sha256(repr(sys.argv[1:]).encode()).hexdigest()
if not os.path.exists(kept):
    subprocess.run(sys.argv[1:], check=True)
    shutil.copy("m.o", kept)
shutil.copy(kept, "m.o")"""


@pytest.mark.parametrize("arguments", ["-g -c ROOT/m.c", "@arguments"])
def test_a_cache_of_an_unknown_name_gets_no_remapped_object(w, arguments):
    project(w)
    w.write("arguments", f"-g -c {w.dir}/m.c")
    w.script("keeper", SMALL_CACHE, shell="/usr/bin/python3")
    w.write("Makefile", "all:", f"\t./keeper gcc {arguments.replace('ROOT', str(w.dir))}")
    w.must("kiln build --quiet -- make", env=REMAP)
    w.must("make")
    assert b"kiln-source" not in (w / "m.o").read_bytes()


def test_a_server_that_has_detached_itself_gets_no_remapped_object(w):
    project(w)
    os.mkfifo(w / "request"), os.mkfifo(w / "reply")
    w.script("server", 'read command <request; $command; echo "$?" >reply')
    w.script("client", "(./server &)", 'echo "$@" >request', "exit $(cat reply)")
    w.must(f"kiln build --quiet -- ./client gcc -g -c {w.dir}/m.c", env=REMAP)
    assert b"kiln-source" not in (w / "m.o").read_bytes()


SERVER = """
import socket, subprocess, sys
listener = socket.socket(socket.AF_UNIX)
if sys.argv[1] == "listens":
    listener.bind("server.sock")
subprocess.run(open("request").read().split(), check=True)
"""


@pytest.mark.parametrize("role", ["listens", "drives"])
def test_a_server_within_the_build_gets_no_remapped_object(w, role):
    project(w)
    w.write("request", f"gcc -g -c {w.dir}/m.c")
    w.write("server.py", SERVER)
    w.must(f"kiln build --quiet -- python3 server.py {role}", env=REMAP)
    assert (b"kiln-source" in (w / "m.o").read_bytes()) == (role == "drives")


@pytest.mark.parametrize(
    "command",
    [
        "sh -c 'true; gcc -c ROOT/m.c'",
        "./script ROOT/m.c",
        "timeout 60 gcc -c ROOT/m.c",
        "./libtool --mode=compile gcc -c ROOT/m.c",
    ],
)
def test_what_keeps_nothing_keeps_the_remap(w, command):
    project(w)
    w.script("script", 'gcc -c "$1"', "exit")
    w.script("libtool", 'shift; "$@"', "exit")
    w.must(f"kiln build --quiet -- {command.replace('ROOT', str(w.dir))}", env=REMAP)
    assert b"/kiln-source" in (w / "m.o").read_bytes()
