"""What a release has stored opens in every later one.

testdata/formats has the files of each release, and what that release answered from them. Those are
never changed. One more set is made here, and left among the test's outputs for the next release.
"""

import base64
import contextlib
import fcntl
import functools
import json
import os
import re
import shutil
import zlib
from pathlib import Path

import pytest
import trace_harness
from harness import PATIENT_REMOTE, RUNFILES, Workspace, wait_for
from machine import require
from store_harness import Store

FIXTURES = RUNFILES / "integration_tests/testdata/formats"
RELEASES = sorted(path.name for path in FIXTURES.glob("*.json"))
# The cache's entries name their directory.
PLACE = Path("/tmp/kiln-formats")
COMPILE = f"kiln-cc {PLACE}/tools/gcc -c m.c -o m.o"
SOURCES = {"hot": "int hot;", "cold": "int cold_and_large_enough_to_be_compressed;"}
# The C library's index would be most of the fixture.
LEFT_OUT = re.compile(r"kiln/(run|heap/v1/cache)/|store/run/|work/(m\.[co]|tool\.c)$|.*\.so$")
QUERIES = {
    "cache": ["cache stats", "cache why"],
    "trace": ["trace list", "trace top {calls}", "trace events {calls}", "trace build {build}"],
    "heap": ["heap list", "heap top"],
}


@contextlib.contextmanager
def workspace(bin_dir):
    lock = os.open(PLACE.parent, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        shutil.rmtree(PLACE, ignore_errors=True)
        PLACE.mkdir()
        (PLACE / "bin").symlink_to(bin_dir)
        with contextlib.closing(Workspace(PLACE, PLACE / "bin")) as w:
            w.write("Makefile")
            yield w
    finally:
        shutil.rmtree(PLACE)
        os.close(lock)


def compile_source(w, name, **options):
    """Checks the outputs, and gives how the run was counted."""
    text = w.write("m.c", SOURCES[name]).read_bytes()
    before = w.counts()
    assert w.must(COMPILE, **options).stderr.decode() == text.decode()
    assert (w / "m.o").read_bytes() == text * len(text) ** 2
    (w / "m.o").unlink()
    return [outcome for outcome, count in w.counts().items() if count != before.get(outcome)]


def record_cache(w):
    store = Store(w, dir=PLACE / "store")
    w.env |= {"KILN_REMOTE": store.url} | PATIENT_REMOTE
    assert [compile_source(w, name) for name in SOURCES] == [["miss"]] * 2
    w.kiln("down")
    store.stop()
    del w.env["KILN_REMOTE"]
    w.must("kiln cache stats", env={"KILN_COLD_SECONDS": "1"})
    wait_for(lambda: any(path.suffix for path in w.stored_files("artifacts")), "the compression")
    w.kiln("down")


def record_runs(w):
    w.write("m.c", SOURCES["hot"])
    w.must(["kiln", "build", "--", "sh", "-c", f"{COMPILE} && cp -R $KILN_DIR/builds killed"])
    ids = {"build": json.loads(w.kiln("trace list --json"))["runs"][0]["id"]}
    w.write("heap.c", "void *malloc(unsigned long);", "int main(void) { return !malloc(5000); }")
    w.must(f"gcc -g -fdebug-prefix-map={w.dir}=. heap.c -o heap")
    w.must("kiln heap run --sample-bytes 1 -- ./heap")
    require("uprobes", "Linux 6.6")
    w.must("kiln-probe -o calls.log --function main -- ./heap")
    return ids | {"calls": w.must("kiln trace import calls.log").stdout.decode().strip()}


@functools.cache
def todays(bin_dir):
    with workspace(bin_dir) as w:
        shutil.copy(FIXTURES / "tool.c", w.dir)
        (PLACE / "tools").mkdir()
        w.must("gcc -O1 -s tool.c -o ../tools/gcc")
        record_cache(w)
        ids = record_runs(w)
        answers = {
            query.format(**ids): json.loads(w.kiln(f"{query.format(**ids)} --json"))
            for queries in QUERIES.values()
            for query in queries
        }
        answers["cache stats"] = {"phase_profile": answers["cache stats"]["phase_profile"]}
        w.kiln("down")
        paths = {str(path.relative_to(PLACE)): path for path in sorted(PLACE.glob("*/**/*"))}
        files = {
            name: base64.b64encode(zlib.compress(path.read_bytes())).decode()
            for name, path in paths.items()
            if path.is_file() and not name.startswith("bin/") and not LEFT_OUT.match(name)
        }
        modes = {name: paths[name].stat().st_mode & 0o777 for name in files}
    fixture = {"ids": ids, "answers": answers, "files": files, "modes": modes}
    outputs = Path(os.environ["TEST_UNDECLARED_OUTPUTS_DIR"])
    (outputs / "formats.json").write_text(json.dumps(fixture, indent=1) + "\n")
    return fixture


def contents(fixture):
    return {
        name: zlib.decompress(base64.b64decode(text)) for name, text in fixture["files"].items()
    }


@pytest.fixture(params=[*RELEASES, "today"])
def stored(request, bin_dir):
    if request.param == "today":
        return todays(bin_dir)
    return json.loads((FIXTURES / request.param).read_text())


@pytest.fixture
def w(stored, bin_dir):
    with workspace(bin_dir) as w:
        for name, content in contents(stored).items():
            (PLACE / name).parent.mkdir(0o700, parents=True, exist_ok=True)
            (PLACE / name).write_bytes(content)
            (PLACE / name).chmod(stored["modes"][name])
        w.kiln_dir.chmod(0o700)
        yield w


def cut_to(answer, old):
    """Without the fields that have been added since."""
    if isinstance(old, dict):
        return {name: cut_to(answer[name], value) for name, value in old.items()}
    if isinstance(old, list) and len(old) == len(answer):
        return list(map(cut_to, answer, old))
    return answer


def check_answers(w, stored, group, **options):
    queries = [query for query in stored["answers"] if query.startswith(group)]
    assert queries
    for query in queries:
        answer = json.loads(w.must(f"kiln {query} --json", **options).stdout)
        assert cut_to(answer, stored["answers"][query]) == stored["answers"][query]


@pytest.mark.parametrize("group", QUERIES)
def test_queries_give_what_they_gave(w, stored, group):
    check_answers(w, stored, group)


def has_unsafe_entries(stored):
    return b"KILNDEPS\x01" in formats_in(stored)


def check_entries(w, stored, names=SOURCES):
    """An entry depends on the C library, so on another machine it may miss, and say why."""
    for name in names:
        if compile_source(w, name) == ["hit"]:
            assert not has_unsafe_entries(stored)
            continue
        cause = w.why()["misses"][0]["cause"]
        if has_unsafe_entries(stored):
            assert cause["kind"] in ("first_seen", "file_changed", "other_machine"), cause
        else:
            assert stored is not todays(w.bin.resolve()), cause
            assert re.search("/(lib|lib64|usr|etc)\\b", cause["text"]), cause
        assert compile_source(w, name) == ["hit"]
    assert w.stats()["damaged_count"] == 0


def test_entries_still_hit_unless_their_rules_were_unsafe(w, stored):
    check_entries(w, stored)


def test_an_entry_hits_in_another_checkout_and_explains_a_miss(w, stored):
    w.dir = shutil.copytree(w.dir, PLACE / "clone")
    check_entries(w, stored, ["cold"])
    w.dir = PLACE / "work"
    compile_source(w, "hot")
    w.write("m.c", SOURCES["hot"])
    w.must(f"{COMPILE} -O2")
    assert "-O2" in w.why()["misses"][0]["cause"]["text"]


def check_remote_hits(w, stored, store):
    shutil.rmtree(w.kiln_dir / "cache")
    w.env |= {"KILN_REMOTE": store.url} | PATIENT_REMOTE
    check_entries(w, stored)


def test_the_shared_stores_entries_still_hit(w, stored, start_store):
    check_remote_hits(w, stored, start_store(dir=PLACE / "store"))


def test_a_bucket_still_opens(w, stored, s3, farm):
    bucket = f"farm/{stored['ids']['build']}"
    areas = {
        "store/store/v1/objects/": "v1/",
        "kiln/trace/v1/runs/objects/": "trace/v1/runs/",
        "kiln/heap/v1/profiles/objects/": "heap/v1/",
    }
    for name, content in contents(stored).items():
        for area in filter(name.startswith, areas):
            key = name.replace(area, areas[area])
            assert s3.request("PUT", f"{bucket}/{key}", content)[0] == 200
    for service in "trace", "heap":
        replica = farm.add(service, f"--s3 s3://{bucket}", s3.env)
        check_answers(w, stored, service, env=replica.own)
    check_remote_hits(w, stored, farm.add("store", f"--s3 s3://{bucket}", s3.env))


def test_the_log_of_a_killed_build_is_stored(w):
    for path in shutil.copytree(w / "killed", w.kiln_dir / "builds", dirs_exist_ok=True).rglob("*"):
        os.utime(path, (path.stat().st_mtime - 100,) * 2)
    run = re.search(r"an earlier build as run (\w+)", w.must("kiln build -- true").stderr.decode())
    assert json.loads(w.kiln(f"trace build {run[1]} --json"))["run"]["build"]["hit_count"] == 1


def test_a_probes_log_is_imported(w):
    w.must("kiln trace import calls.log --binary heap")
    (function,) = json.loads(w.kiln("trace top --json"))["functions"]
    assert (function["symbol"], function["calls"]) == ("main", 1)


def test_an_uploaded_binary_is_still_known(w):
    (path,) = w.kiln_dir.glob("trace/v1/cache/objects/ids/*")
    address = re.search(rb"(\w+) T main", w.must("nm heap").stdout)[1]
    server = trace_harness.Server(w, dir=w.kiln_dir)
    try:
        found = server.client.call("Symbolize", binary_id=path.name, addresses=[int(address, 16)])
        assert found.locations[0].frames[0].function == "main"
    finally:
        server.stop()


def formats_in(fixture):
    """Magic numbers and directories, each with its version."""
    files = contents(fixture)
    found = {name.encode() for name in re.findall(r"\w+/v\d+/\w+", " ".join(files))}
    heads = rb"KILN(?:BLOB|DEPS|LIST|MISS|FARM|BUILD|SYM|PRB).|kiln-cache-stats \d+"
    found |= {head for content in files.values() for head in re.findall(heads, content, re.S)}
    # The first byte of a run's or a profile's object is its version.
    kept = (name for name in files if re.search("(runs|profiles)/objects", name))
    return found | {(os.path.dirname(name), files[name][9]) for name in kept}


def test_each_format_of_today_has_a_fixture(bin_dir):
    released = [formats_in(json.loads((FIXTURES / name).read_text())) for name in RELEASES]
    today = formats_in(todays(bin_dir))
    assert len([head for head in today if head[:4] == b"KILN"]) == 8
    assert today <= set().union(*released)
