"""How the scripts in tools/ find what they need, with stand-ins for the package managers."""

import pytest
from harness import RUNFILES


@pytest.fixture
def sh(w):
    """Runs lines of bash after setup.sh, with only the test's programs and the basics on PATH."""
    for name in "bash dirname uname readlink mkdir rm mv touch chmod sha256sum env ln".split():
        w.link(f"bin/{name}", f"/usr/bin/{name}")

    def run(*lines):
        script = "\n".join(["set -euo pipefail", f"source {RUNFILES}/tools/lib/setup.sh", *lines])
        env = {"PATH": f"{w.dir}/bin", "KILN_TOOLS_DIR": f"{w.dir}/tools"}
        return w.run(["/bin/bash", "-c", script], env=env)

    return run


CHOICE = ("need_bazel", "stop_if_missing", 'echo "${BAZEL[*]}"')


@pytest.mark.parametrize("conda", ["micromamba", "conda"])
def test_bazel_comes_from_conda_forge(w, sh, conda):
    w.script("bin/bazel", "echo bazel 7.7.1")
    w.script(f"bin/{conda}", f'echo "$*" >>{w.dir}/calls; mkdir -p "$5"')
    for _ in range(2):
        assert f"{w.dir}/tools/bazel-7.7.1/bin/bazel-real" in sh(*CHOICE).stdout.decode()
    (call,) = (w / "calls").read_text().splitlines()
    assert call.endswith("-c conda-forge bazel=7.7.1 openjdk=21")


def test_a_failure_of_conda_is_not_made_up_for(w, sh):
    w.script("bin/micromamba", "exit 1")
    w.script("bin/curl", f"touch {w.dir}/downloaded")
    done = sh(*CHOICE)
    assert done.returncode == 1 and b"could not install bazel=7.7.1" in done.stderr
    assert not (w / "downloaded").exists()


def test_without_conda_a_program_is_marked_until_the_user_provides_it(w, sh):
    (w / "tools/bin").mkdir(parents=True)
    assert b"install micromamba" in sh("want_programs seaweedfs weed seaweedfs").stderr
    assert (w / "tools/bin/weed.unavailable").exists()
    w.script("tools/bin/weed")
    assert sh("want_programs seaweedfs weed seaweedfs").stderr == b""
    assert not (w / "tools/bin/weed.unavailable").exists()


def test_a_download_must_have_its_checksum(w, sh):
    w.script("bin/curl", 'echo not bazel >"$5"')
    done = sh(*CHOICE)
    assert done.returncode == 1 and b"does not have the checksum" in done.stderr
    assert list((w / "tools").iterdir()) == []
    sh("read -r sum _ < <(echo not bazel | sha256sum)", 'download URL "$sum" tools/file')
    assert (w / "tools/file").read_text() == "not bazel\n"


def test_debian_installs_only_what_is_missing(w, sh):
    listed = "installed googletest 1", "config-files cmake 2", "installed not-ninja-build 3"
    w.script("bin/dpkg-query", *(f"echo {line}" for line in listed))
    w.script("bin/apt-get", f'echo "$*" >>{w.dir}/calls')
    w.script("bin/sudo", 'exec "$@"')
    assert sh("is_debian_12() { true; }", "need_packages demo").returncode == 0
    assert (w / "calls").read_text().endswith("--no-install-recommends cmake ninja-build\n")


@pytest.mark.parametrize(
    "step, way_out",
    [
        ("apt_install cmake", "install these packages, then try again: cmake"),
        ("want_promtool", "put its promtool in"),
    ],
)
def test_a_failure_of_apt_ends_with_the_way_out(w, sh, step, way_out):
    w.script("bin/apt-get", "exit 100")
    w.script("bin/sudo", 'exec "$@"')
    done = sh("is_debian_12() { true; }", step)
    assert done.returncode == 1 and way_out in done.stderr.decode().splitlines()[-1]


def test_without_conda_or_a_network_it_says_where_to_put_bazel(w, sh):
    w.script("bin/curl", "exit 6")
    done = sh(*CHOICE)
    way_out = f"install micromamba, or put it at {w.dir}/tools/bazel-7.7.1.release"
    assert done.returncode == 1 and way_out in done.stderr.decode().splitlines()[-1]


def test_elsewhere_it_lists_what_is_missing(w, sh):
    done = sh("is_debian_12() { false; }", "setup build demo")
    assert done.returncode == 1
    assert b"  ninja (Debian's ninja-build)\n" in done.stderr and b"grpc.h" not in done.stderr


@pytest.mark.parametrize("apt_status, conda_status", [(0, 0), (100, 0), (0, 1)])
def test_apt_and_conda_work_at_once_and_either_can_fail(w, sh, apt_status, conda_status):
    def meet(own, other):
        return f"touch {w.dir}/{own}; until [ -e {w.dir}/{other} ]; do /bin/sleep 0.01; done"

    w.script("bin/dpkg-query")
    w.script("bin/sudo", 'exec "$@"')
    w.script("bin/apt-get", meet("apt", "conda"), f"exit {apt_status}")
    w.script("bin/micromamba", meet("conda", "apt"), 'mkdir -p "$5"', f"exit {conda_status}")
    done = sh("is_debian_12() { true; }", "install_side_by_side demo", "echo went on")
    assert (done.stdout == b"went on\n") == (apt_status == conda_status == 0), done.stderr
