"""The Debian package and the OCI images. test_farm_drill.py runs the images."""

import configparser
import gzip
import io
import json
import os
import re
import shlex
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from build_harness import build, write_project
from harness import FULL, NOBODY, PROGRAMS, RUNFILES, needs_root, only_in_full, wait_for
from machine import installed
from release_harness import package
from seaweed import free_ports

SERVICES = ["store", "trace", "heap", "gpu", "gateway"]
SERVICE_USER = 64242


@pytest.fixture(scope="module")
def scratch():
    with tempfile.TemporaryDirectory(prefix="kiln-package-", dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        yield Path(directory)


@pytest.fixture(scope="module")
def deb(scratch):
    (path,) = package("deb", scratch / "deb").iterdir()
    return path


@pytest.fixture(scope="module")
def images(scratch):
    return package("images", scratch / "images")


@pytest.fixture(scope="module")
def tree(scratch, deb):
    subprocess.run(["dpkg-deb", "--raw-extract", deb, scratch / "tree"], check=True)
    return scratch / "tree"


@pytest.fixture
def user(w, tree):
    """Has only the package's programs."""
    w.env["PATH"] = f"{tree}/usr/bin:/usr/bin:/bin"
    return w


def output(w, command, **options):
    return w.must(command, **options).stdout.decode()


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_has_a_version_examples_and_a_page(user, tree, deb, program):
    assert output(user, f"{program} --version").split() == [program, deb.name.split("_")[1]]
    text = output(user, f"{program} --help")
    assert re.search(rf"^  (\S+ )*{program} ", text, re.M)
    done = user.must(f"man --warnings -M {tree}/usr/share/man {program}", env={"MANWIDTH": "200"})
    page = done.stdout.decode()
    assert done.stderr == b"" and re.search(rf"NAME\n +{program} - \w", page)
    assert [flag for flag in re.findall(r"^  (--\S+)", text, re.M) if flag not in page] == []


def test_each_command_has_a_page(user, tree):
    listed = output(user, "kiln --help").partition("Commands:\n")[2]
    names = [
        "-".join(["kiln", *line[:17].split()]) for line in re.findall(r"^  \S.*", listed, re.M)
    ]
    assert {"kiln-build", "kiln-cache-stats", "kiln-gpu-run"} <= set(names)
    for name in names:
        page = gzip.decompress((tree / f"usr/share/man/man1/{name}.1.gz").read_bytes()).decode()
        assert ".SH DESCRIPTION\n.PP" in page


@pytest.mark.parametrize(
    "line, expected",
    [
        ("kiln ca", ["cache"]),
        ("kiln cache ve", ["verify"]),
        ("kiln cache stats --j", ["--json"]),
        ("kiln build --pro", ["--profile"]),
        (
            "kiln-store --s3-",
            ["--s3-endpoint", "--s3-refresh-secs", "--s3-required", "--s3-retry-secs"],
        ),
        ("kiln trace import ", []),
    ],
)
def test_bash_completes(user, tree, line, expected):
    words = line.split(" ")
    script = f"""source {tree}/usr/share/bash-completion/completions/{words[0]}
        complete -p {words[0]} >&2 || exit
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _kiln {words[0]}
        echo "${{COMPREPLY[@]}}" """
    assert sorted(output(user, ["bash", "-c", script]).split()) == expected


@needs_root
def test_an_ordinary_user_builds_and_profiles(user):
    write_project(user)
    user.become_nobody()
    assert build(user, "make -B").totals["miss_count"] == 5
    assert build(user, "make -B").totals["hit_count"] == 5
    user.must("kiln heap run --sample-bytes 1 -- gcc --version")
    assert json.loads(user.kiln("heap top --json"))["processes"][0]["allocated_bytes"] > 0


def test_its_headers_libraries_and_protos_serve(user, tree):
    includes = [f"#include <kiln/{name}.h>" for name in ("gpu", "heap")]
    user.write("m.c", *includes, "int main(void) { kiln_gpu_release(0); }")
    flags = f"-I{tree}/usr/include -L{tree}/usr/lib -Wl,-rpath,{tree}/usr/lib"
    user.must(f"gcc -Werror -Wall m.c {flags} -lkiln_gpu -lkiln_heap")
    user.must("./a.out")
    protos = tree / "usr/share/kiln/protos"
    user.must(["protoc", "-I", protos, "-o", "all", *protos.rglob("*.proto")])
    assert b"GatewayService" in (user / "all").read_bytes()


def test_it_depends_on_each_library_that_it_names(user, tree, deb):
    depends = set(re.findall(r"(?:^|, )([^\s,]+)", output(user, f"dpkg-deb -f {deb} Depends")))
    dynamic = output(user, ["readelf", "-d", *tree.glob("usr/bin/*"), *tree.glob("usr/lib/*.so")])
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) | {"libunwind-x86_64.so.8"}
    found = output(user, ["dpkg-query", "-S", *(f"*/x86_64-linux-gnu/{name}" for name in needed)])
    assert len(needed) > 10 and set(re.findall(r"^[^:]+", found, re.M)) <= depends


def test_what_goes_into_a_jobs_programs_needs_only_glibc_2_17(user, tree):
    """The client's image runs in any distribution, and its programs carry these libraries."""
    count = 0
    for program in "kiln", "kiln-cc":
        for content in (tree / "usr/bin" / program).read_bytes().split(b"\x7fELF\2\1\1")[2:]:
            (user / "inner.so").write_bytes(b"\x7fELF\2\1\1" + content)
            versions = re.findall(r"GLIBC_2\.(\d+)", output(user, "objdump -T inner.so"))
            assert max(map(int, versions), default=0) <= 17
            count += 1
    assert count == 8


def assert_only_root_gets_in(user, ports):
    for command, variable, port in (
        ("store stats", "KILN_REMOTE", "8980"),
        ("status", "KILN_GATEWAY", "8991"),
        ("trace list", "KILN_GATEWAY", "8992"),
        ("heap list", "KILN_GATEWAY", "8993"),
        ("gpu stats", "KILN_GPU", "8994"),
    ):
        env = {variable: f"grpc://127.0.0.1:{ports[port]}"}
        wait_for(lambda: user.run(f"kiln {command}", env=env).returncode == 0, command)
        done = user.run(f"kiln {command}", env=env, user=NOBODY, group=NOBODY, extra_groups=[])
        assert b"does not admit nobody" in done.stderr


def test_the_units_start_a_farm_of_one(user, tree):
    unit = (tree / "lib/systemd/system/kiln@.service").read_text()
    moved = dict(zip(["8980", "8990", "8991", "8992", "8993", "8994"], free_ports(6)))
    processes = []
    as_kiln = {}
    if os.geteuid() == 0:
        as_kiln = {"user": SERVICE_USER, "group": SERVICE_USER, "extra_groups": []}
        os.chown(user.root, SERVICE_USER, SERVICE_USER)
    try:
        for service in SERVICES:
            parser = configparser.ConfigParser(interpolation=None)
            parser.read_string(unit.replace("%i", service))
            settings = parser["Service"]
            path = Path(f"{tree}{settings['EnvironmentFile']}")
            assert path.stat().st_mode & 0o777 == 0o600
            text = path.read_text()
            text = re.sub(r"89\d\d", lambda port: str(moved[port[0]]), text)
            env = dict(re.findall(r"^(\w+)=(.*)", text, re.M))
            assert settings["Environment"] == f"KILN_DIR=/var/lib/{settings['StateDirectory']}"
            env["KILN_DIR"] = str(user.root / service)
            processes.append(user.start(f"{tree}{settings['ExecStart']}", env=env, **as_kiln))

        def healths():
            gateway = {"KILN_GATEWAY": f"grpc://127.0.0.1:{moved['8991']}"}
            return user.run("kiln status --json", env=gateway).stdout.count(b"HEALTH_UP")

        wait_for(lambda: healths() == 3, "the gateway to see the store, trace and heap services")
        assert [process.poll() for process in processes] == [None] * 5
        if os.geteuid() == 0:
            assert_only_root_gets_in(user, moved)
    finally:
        for process in processes:
            process.terminate()
            process.communicate()


@only_in_full  # lintian and systemd come with --full
def test_debians_own_checks_pass(user, tree, deb):
    done = user.run([installed("lintian"), "--fail-on=error,warning", deb], timeout=900)
    assert done.returncode == 0, done.stdout.decode()
    unit = (tree / "lib/systemd/system/kiln@.service").read_text()
    user.write("kiln@.service", unit.replace("/usr/bin", f"{tree}/usr/bin"))
    command = [installed("systemd-analyze"), "verify", "--man=no", "./kiln@store.service"]
    assert user.must(command).stderr == b""


def test_the_same_programs_give_the_same_bytes(scratch, deb, images):
    for kind, first in [("images", images)] + [("deb", deb.parent)] * FULL:
        second = package(kind, scratch / f"again é {kind}", umask=0o077)
        for path in first.iterdir():
            assert path.read_bytes() == (second / path.name).read_bytes(), path.name


@pytest.mark.parametrize("name", [*SERVICES, "client"])
def test_an_image_is_minimal_and_not_roots(images, name):
    with tarfile.open(images / f"kiln-{name}.tar") as archive:

        def blob(entry):
            return archive.extractfile(f"blobs/{entry['digest'].replace(':', '/')}").read()

        (entry,) = json.load(archive.extractfile("index.json"))["manifests"]
        manifest = json.loads(blob(entry))
        config = json.loads(blob(manifest["config"]))["config"]
        files = [
            f for layer in manifest["layers"] for f in tarfile.open(fileobj=io.BytesIO(blob(layer)))
        ]
    programs = {Path(file.name).name for file in files if "bin/" in file.name}
    expected = {f"kiln-{name}"} if name != "client" else {*PROGRAMS[:3], "kiln-heap", "kiln-trace"}
    assert programs == expected and config["User"] == "65532:65532"
    assert [f"/{file.name}" for file in files if file.uid] == list(config["Volumes"])
    assert not any(file.mode & 0o6022 for file in files)
    assert "usr/share/doc/libc6/copyright" in [file.name for file in files]
    tag = entry["annotations"]["org.opencontainers.image.ref.name"]
    manifests = "".join(path.read_text() for path in RUNFILES.glob("k8s/**/*.yaml"))
    assert set(re.findall(rf"image: kiln-{name}:(\S+)", manifests)) == {tag}
