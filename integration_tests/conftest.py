import contextlib
import os
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest

pytest.register_assert_rewrite(*(path.stem for path in Path(__file__).parent.glob("*harness.py")))
from harness import FULL, RUNFILES, SANITIZED, Workspace, install  # noqa: E402
from machine import TOOLS, installed  # noqa: E402

sys.path.append(str(RUNFILES / "tools/lib"))
# The cache puts off hashing a compiler that is an hour old. With this, it takes the same path on a
# machine whose packages were installed a minute ago.
SYSTEM_IS_OLD = {"KILN_TEST_OLD_BEFORE_SECS": str(int(time.time()))}
LARGE_INDEX_BYTES = 200_000


def pytest_configure(config):
    config.addinivalue_line("markers", "only_in_full: it runs only under tools/test --full")
    config.addinivalue_line("markers", "not_sanitized: it does not run under the sanitizers")
    config.addinivalue_line("markers", "with_cache: it runs the cache, and most of its file do not")
    config.addinivalue_line("markers", "shares_indexes: it has large indexes from earlier tests")


def uses_s3(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return "s3" in item.fixturenames or "s3" in parameters


def pytest_collection_modifyitems(items):
    left_out = {"only_in_full": not FULL, "not_sanitized": SANITIZED}
    items[:] = [it for it in items if not any(left_out.get(m.name) for m in it.iter_markers())]
    if any(it.get_closest_marker("with_cache") for it in items):
        has_cache = "kiln-cache" in os.environ["KILN_TEST_PROGRAMS"]
        items[:] = [it for it in items if bool(it.get_closest_marker("with_cache")) == has_cache]
    items.sort(key=uses_s3)


@pytest.fixture(autouse=True)
def only_listed_programs_run(bin_dir):
    yield
    unlisted = bin_dir.parent / "unlisted"
    names = set(unlisted.read_text().split())
    unlisted.write_text("")
    assert not names, f"this suite ran {names}; list them for it in integration_tests/BUILD"


@pytest.fixture(scope="session")
def bin_dir():
    """The programs, copied as tools/install does it, where any user can run them."""
    with tempfile.TemporaryDirectory(prefix="kiln-bin-", dir="/tmp") as directory:
        yield install(Path(directory))


@pytest.fixture
def root():
    directory = Path(tempfile.mkdtemp(prefix="kiln-test-", dir="/tmp"))
    directory.chmod(0o755)
    yield directory
    shutil.rmtree(directory)


@pytest.fixture
def w(root, bin_dir):
    workspace = Workspace(root, bin_dir)
    workspace.env |= SYSTEM_IS_OLD
    yield workspace
    workspace.discard()


@pytest.fixture(params=["gcc", "clang"])
def cc(request):
    return request.param


@pytest.fixture
def start_store(w):
    from store_harness import Store

    with contextlib.ExitStack() as stack:

        def start(*arguments, **options):
            store = Store(w, *arguments, **options)
            stack.callback(store.stop)
            return store

        yield start


@pytest.fixture
def store(start_store):
    return start_store()


@pytest.fixture(scope="session", autouse=True)
def starting_s3(request):
    """SeaweedFS takes two seconds to start. So it starts with the suite, and the tests that need it
    come last."""
    if not any(map(uses_s3, request.session.items)) or not (TOOLS / "weed").exists():
        yield None
        return
    from seaweed import Seaweed

    with tempfile.TemporaryDirectory(prefix="kiln-s3-", dir="/tmp") as directory:
        server = Seaweed(installed("weed"), Path(directory))
        server.launch()
        yield server
        server.kill()


@pytest.fixture(scope="session")
def s3(starting_s3):
    """An S3 server with the bucket "farm"."""
    installed("weed")
    starting_s3.make_bucket("farm")
    return starting_s3


@pytest.fixture
def bucket(s3, start_store):
    from store_harness import Bucket

    return Bucket(s3, start_store)


@pytest.fixture
def start_proxy():
    from store_harness import Proxy

    with contextlib.ExitStack() as stack:
        yield lambda *ports: stack.enter_context(contextlib.closing(Proxy(*ports)))


@pytest.fixture(scope="module")
def t(bin_dir):
    """A trace service for a whole file of tests, which is quicker than one for each."""
    from trace_harness import Tracer

    with tempfile.TemporaryDirectory(prefix="kiln-trace é-", dir="/tmp") as directory:
        workspace = Workspace(Path(directory), bin_dir)
        yield Tracer(workspace)
        workspace.close()


@pytest.fixture
def steps(w):
    from step_harness import Steps

    return Steps(w)


@pytest.fixture(scope="session")
def large_indexes():
    return {}


@pytest.fixture
def h(request, w, large_indexes):
    """A new heap service takes longer to index the C library than most tests take. With
    `shares_indexes`, it has the large indexes from earlier tests, as one that has run before. It
    still indexes the test's own programs."""
    from heap_harness import Heap

    shares = request.node.get_closest_marker("shares_indexes")
    for name, content in large_indexes.items() if shares else ():
        w.kiln_dir.mkdir(0o700, exist_ok=True)
        (w.kiln_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (w.kiln_dir / name).write_bytes(content)
    yield Heap(w)
    for path in w.kiln_dir.glob("heap/v1/cache/objects/indexes-*/*") if shares else ():
        name = path.relative_to(w.kiln_dir)
        if name not in large_indexes and path.stat().st_size > LARGE_INDEX_BYTES:
            large_indexes[name] = path.read_bytes()


@pytest.fixture
def bare_bazel(w):
    """Runs Bazel in a workspace that has no rule sets, and returns its log."""
    shims = ("rules_cc", "rules_python", "bazel_skylib")
    w.write("WORKSPACE", *(f'local_repository(name = "{name}", path = "none")' for name in shims))
    w.write("none/WORKSPACE")
    start = [installed("pinned-bazel"), f"--output_base={w.root}/out", "--ignore_all_rc_files"]
    # These make a server that lives for one build much cheaper.
    start += ["--host_jvm_args=-XX:TieredStopAtLevel=1", "--host_jvm_args=-XX:+UseSerialGC"]

    def run(arguments):
        env = {"HOME": str(w.root), "USER": "test"}
        return w.must(start + shlex.split(arguments), env=env).stderr.decode()

    yield run
    run("clean --expunge")


@pytest.fixture
def start_gpu(w):
    from gpu_harness import Gpu

    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(contextlib.closing(Gpu(w, **settings)))


@pytest.fixture
def g(start_gpu):
    return start_gpu()


@pytest.fixture
def farm(w):
    from gateway_harness import Farm

    with contextlib.closing(Farm(w)) as farm:
        yield farm


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    """Plays a scenario of the web UI."""
    from ui_harness import start_player

    with start_player(tmp_path_factory.mktemp("home")) as play:
        yield play


@pytest.fixture
def other(root, bin_dir):
    """A second checkout with a Kiln of its own."""
    (root / "elsewhere é").mkdir()
    workspace = Workspace(root / "elsewhere é", bin_dir)
    workspace.env |= SYSTEM_IS_OLD
    yield workspace
    workspace.discard()
