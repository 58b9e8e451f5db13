"""KILN_REMAP beside other caches, and without Kiln's own."""

import os
import shutil

import pytest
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
