import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")
from harness import Workspace, install  # noqa: E402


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
