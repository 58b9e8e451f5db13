"""KILN_REMAP beside other caches, and without Kiln's own."""

import os
import shutil

import pytest

REMAP = {"KILN_REMAP": "1"}


def project(w):
    (w / ".git").mkdir()
    w.write("m.c", "const char *f = __FILE__;")


@pytest.fixture
def ccache(w):
    path = shutil.which("ccache", path=f"{os.environ.get('KILN_TEST_TOOLS', '')}:/usr/bin")
    if not path:
        pytest.skip("ccache is not installed; tools/test installs it from conda-forge")
    project(w)
    w.env["CCACHE_DIR"] = str(w.root / "ccache")
    w.env["CCACHE_SLOPPINESS"] = "include_file_mtime,include_file_ctime"
    return path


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
