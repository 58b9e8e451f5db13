"""No secret of a command line is stored or shown, in builds, runs and heap profiles."""

import base64
import gzip
import json
import shlex
import zlib

import pytest
import zstandard
from build_harness import build, log_begin, log_command, log_finish, record
from harness import RUNFILES
from heap_harness import EXACT
from machine import require, requires
from trace_harness import Tracer

# Each secret has this in it.
SECRET = b"hush"
ENV = {"DEPLOY_TOKEN": "hush-from-env", "HAS_SECRET": "true", "CI_TOKEN_FILE": "token.txt"}
PLAIN = "-DKEYBOARD=us TOKENIZER=bpe true token.txt"
WORDS = (
    "PASSWORD=hush1 --token=hush2 --token hush3 '-DAPI_KEY=a hush4' https://me:hush5@host/x"
    f" -H 'Authorization: Bearer hush6' -phush-from-env {PLAIN}"
)
MASKED = (
    "PASSWORD=*** --token=*** --token *** '-DAPI_KEY=***' https://***@host/x"
    f" -H 'Authorization: ***' -p*** {PLAIN}"
)


def assert_not_stored(*directories):
    """Also within the objects that are compressed."""
    files = [path for directory in directories for path in directory.rglob("*") if path.is_file()]
    assert files
    for path in files:
        with open(path, "rb") as file:
            content = file.read(1 << 20)
        if b"\x28\xb5\x2f\xfd" in content[:32]:
            frame = content[content.index(b"\x28\xb5\x2f\xfd") :]
            content = zstandard.ZstdDecompressor().decompressobj().decompress(frame)
        assert SECRET not in content, path


def assert_not_shown(w, *queries):
    for query in queries:
        done = w.must(f"kiln {query}")
        shown = gzip.decompress(done.stdout) if done.stdout[:2] == b"\x1f\x8b" else done.stdout
        assert shown and SECRET not in shown + done.stderr, query


def assert_run_not_shown(w, id="latest"):
    queries = [f"trace {query} {id} --json" for query in ("show", "top", "events", "timeline")]
    formats = [f"trace export {id} --format {name}" for name in ("chrome", "speedscope", "folded")]
    assert_not_shown(w, "trace list", "trace list --json", *queries, *formats)


def assert_profile_not_shown(w):
    assert_not_shown(w, "heap list --json", "heap top", "heap top --json")
    for name in "pb.gz", "svg", "folded":
        w.must(f"kiln heap export --by allocated -o out.{name}")
        content = (w / f"out.{name}").read_bytes()
        assert SECRET not in (gzip.decompress(content) if name == "pb.gz" else content)


def test_a_build(w):
    w.write("m.c", "int m;")
    script = "gcc -c m.c -DAPI_KEY=hush7 -DA=1 && gcc -c m.c -DAPI_KEY=hush8 -DA=$DEPLOY_TOKEN"
    script += " && cp -R $KILN_DIR/builds logs"
    labels = "--label api_key=hush9 --label note=hush-from-env --label team=db"
    command = ["sh", "-c", script, *shlex.split(WORDS)]
    report = build(w, command, f"--heap {labels}", env=ENV)
    assert report.totals["command"].endswith(MASKED) and report.totals["miss_count"] == 2
    assert [report.labels[key] for key in ("api_key", "note", "team")] == ["***", "***", "db"]
    assert SECRET not in json.dumps(report).encode()
    assert_not_stored(w / "logs", w.kiln_dir / "trace/v1/runs", w.kiln_dir / "heap/v1/profiles")
    assert_run_not_shown(w)
    assert_profile_not_shown(w)


def test_command_lines_inside_imported_files(w):
    line = WORDS.replace("-phush-from-env ", "")
    events = [
        {"ph": "X", "pid": 1, "tid": 1, "ts": 0, "dur": 5, "name": f"deploy {line}"},
        {"ph": "M", "pid": 1, "tid": 1, "name": "process_name", "args": {"name": f"sh {line}"}},
        {"ph": "M", "pid": 1, "tid": 1, "name": "thread_name", "args": {"name": "TOKEN=hush"}},
    ]
    t = Tracer(w, **ENV)
    run = t.take_bytes(json.dumps(events).encode(), "--label job=hush-from-env")
    assert list(t.top(run)) == [f"deploy {MASKED.replace('-p*** ', '')}"]
    assert_run_not_shown(w)
    log = log_begin() + record(1, "password", "hush")
    log += log_command(1, 0, 9, ["a.c"], "a.o", cause=("flags_changed", "-DAPI_KEY=hush"))
    t.take_bytes(log + log_finish(10))
    assert_not_shown(w, "trace build", "trace build --json")
    assert_not_stored(w.kiln_dir / "trace/v1/runs")


def test_a_recording(w):
    require("sampling by perf")
    script = "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"
    Tracer(w, **ENV).record(f"--call-graph fp --label secret=hush -- sh -c '{script}' {WORDS}")
    assert_run_not_shown(w)
    assert_not_stored(w.kiln_dir / "trace/v1/runs")


def test_a_heap_profile_and_its_ledgers(h):
    static = h.build("known.c", "-static")
    script = f'{static} 1 "$@"; head -qc 4096 $KILN_HEAP_SESSION/* >ledgers/all; true'
    (h.w / "ledgers").mkdir()
    profile = h.profile(f"sh -c '{script}' sh {WORDS}", env=ENV)
    assert profile["profile"]["command"].endswith(MASKED)
    assert all(profile.of(name)["command"].endswith(MASKED) for name in ("dash", static))
    assert_not_stored(h.w / "ledgers", h.w.kiln_dir / "heap/v1/profiles")
    assert_profile_not_shown(h.w)


def test_a_process_whose_environment_is_cleared(h):
    profile = h.profile("env -i sh -c '/bin/echo $0; true' hush-from-env", env=ENV)
    assert profile.stdout == b"hush-from-env\n" and profile.of("echo")["command"] == "/bin/echo ***"
    assert_not_stored(h.w.kiln_dir / "heap/v1/profiles")


@requires("uprobes")
def test_a_process_that_is_attached_to(h):
    command = ["sh", "-c", "echo; read line", *shlex.split(WORDS)]
    with h.w.start(command, env=ENV, stdin=-1) as process:
        process.stdout.readline()
        done = h.run(f"attach {process.pid} {EXACT} --duration-secs 1")
    assert done.returncode == 0, done.stderr
    assert h.top().only["command"].endswith(MASKED)


def test_what_an_earlier_release_stored_is_masked_when_shown(w):
    fixture = RUNFILES / "integration_tests/testdata/secrets-0.1.0.json"
    for name, content in json.loads(fixture.read_text()).items():
        path = w.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(zlib.decompress(base64.b64decode(content)))
    with pytest.raises(AssertionError):
        assert_not_stored(w.kiln_dir / "trace/v1/runs")
    chrome, built = json.loads(w.kiln("trace list --json"))["runs"]
    masked = MASKED.replace("-p*** ", "")
    assert built["build"]["command"].endswith(masked)
    assert_run_not_shown(w, chrome["id"])
    assert_run_not_shown(w, built["id"])
    assert_not_shown(w, f"trace build {built['id']}", f"trace build {built['id']} --json")
    assert_profile_not_shown(w)
    id = json.loads(w.kiln("heap list --json"))["profiles"][0]["id"]
    w.kiln(f"heap rm {id}")
    w.kiln("heap import old.kiln")
    assert json.loads(w.kiln("heap top --json"))["profile"]["command"].endswith(masked)
    assert_not_stored(w.kiln_dir / "heap/v1/profiles")


def test_a_secret_in_the_name_of_a_file_that_a_compile_reads(w):
    w.write("hush-from-env/v.h", "int v;")
    w.write("m.c", '#include "v.h"')
    for _ in range(2):
        w.must("kiln build -- gcc -Ihush-from-env -c m.c", env=ENV)
    assert SECRET not in w.must("kiln trace build --json").stdout
    assert_not_stored(w.kiln_dir / "trace")
