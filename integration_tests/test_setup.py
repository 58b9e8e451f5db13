"""How the scripts in tools/ find what they need, with stand-ins for the package managers."""

import pytest
from harness import RUNFILES


@pytest.fixture
def sh(w):
    """Runs lines of bash after setup.sh, with only the test's programs and the basics on PATH."""
    for name in "bash dirname uname readlink mkdir rm mv touch chmod sha256sum env".split():
        w.link(f"bin/{name}", f"/usr/bin/{name}")

    def run(*lines):
        script = "\n".join(["set -euo pipefail", f"source {RUNFILES}/tools/lib/setup.sh", *lines])
        env = {"PATH": f"{w.dir}/bin", "KILN_TOOLS_DIR": f"{w.dir}/tools"}
        return w.run(["/bin/bash", "-c", script], env=env)

    return run


CHOICE = ("need_bazel", "stop_if_missing", 'echo "${BAZEL[*]}"')


@pytest.mark.parametrize("name", ["bazel", "bazelisk"])
def test_a_bazel_on_path_comes_first(w, sh, name):
    w.script(f"bin/{name}", "echo bazel 7.7.1")
    w.script("bin/micromamba", "exit 1")
    assert sh(*CHOICE).stdout.decode() == f"{w.dir}/bin/{name}\n"


@pytest.mark.parametrize("conda", ["micromamba", "conda"])
def test_conda_forge_comes_next(w, sh, conda):
    w.script("bin/bazel", "echo bazel 4.2.3")
    w.script(f"bin/{conda}", f'echo "$*" >>{w.dir}/calls; mkdir -p "$5"')
    for _ in range(2):
        assert f"{w.dir}/tools/bazel-7.7.1/bin/bazel-real" in sh(*CHOICE).stdout.decode()
    (call,) = (w / "calls").read_text().splitlines()
    assert call.endswith("-c conda-forge bazel=7.7.1 openjdk=21")


def test_a_download_must_have_its_checksum(w, sh):
    w.script("bin/curl", 'echo not bazel >"$5"')
    done = sh(*CHOICE)
    assert done.returncode == 1 and b"does not have the checksum" in done.stderr
    assert list((w / "tools").iterdir()) == []
    sh("read -r sum _ < <(echo not bazel | sha256sum)", 'download URL "$sum" tools/file')
    assert (w / "tools/file").read_text() == "not bazel\n"


def test_debian_installs_only_what_is_missing(w, sh):
    w.script("bin/dpkg-query", "case $3 in cmake | ninja-build) ;; *) echo installed ;; esac")
    w.script("bin/apt-get", f'echo "$*" >>{w.dir}/calls')
    w.script("bin/sudo", 'exec "$@"')
    assert sh("is_debian_12() { true; }", "need_packages build demo").returncode == 0
    assert (w / "calls").read_text().endswith("--no-install-recommends cmake ninja-build\n")


def test_elsewhere_it_lists_what_is_missing(w, sh):
    done = sh("is_debian_12() { false; }", "setup build demo")
    assert done.returncode == 1
    assert b"  ninja (Debian's ninja-build)\n" in done.stderr and b"grpc.h" not in done.stderr
