import contextlib
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite(*(path.stem for path in Path(__file__).parent.glob("*harness.py")))
from harness import RUNFILES, Workspace, install  # noqa: E402

sys.path.append(str(RUNFILES / "tools/lib"))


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
    yield workspace
    workspace.close()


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


@pytest.fixture(scope="module")
def s3():
    """An S3 server with the bucket "farm"."""
    from seaweed import Seaweed
    from store_harness import installed

    with tempfile.TemporaryDirectory(prefix="kiln-s3-", dir="/tmp") as directory:
        server = Seaweed(installed("weed"), Path(directory))
        try:
            server.start("farm")
            yield server
        finally:
            server.kill()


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
def h(w):
    from heap_harness import Heap

    return Heap(w)


@pytest.fixture
def bare_bazel(w):
    """Runs Bazel in a workspace that has no rule sets, and returns its log."""
    from store_harness import installed

    shims = ("rules_cc", "rules_python", "bazel_skylib")
    w.write("WORKSPACE", *(f'local_repository(name = "{name}", path = "none")' for name in shims))
    w.write("none/WORKSPACE")
    start = [installed("pinned-bazel"), f"--output_base={w.root}/out", "--ignore_all_rc_files"]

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


@pytest.fixture
def other(root, bin_dir):
    """A second checkout with a Kiln of its own."""
    (root / "elsewhere é").mkdir()
    workspace = Workspace(root / "elsewhere é", bin_dir)
    yield workspace
    workspace.close()
