"""What the integration tests share: a workspace that compares Kiln with the bare compiler."""

import contextlib
import functools
import json
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import time
from collections import namedtuple
from pathlib import Path

import cache_socket
import pytest
from machine import requires

RUNFILES = Path(os.environ["TEST_SRCDIR"], "kiln")
FULL = bool(os.environ.get("KILN_TEST_FULL"))
SANITIZED = bool(os.environ.get("KILN_TEST_SANITIZED"))
TIMEOUT = 120
NOBODY = 65534
PROGRAMS = [
    "kiln",
    *(f"kiln-{name}" for name in "cache cc gateway gpu heap heap-probe probe store trace".split()),
]
# The default of 2 s for an answer from the shared store is too little on a busy machine.
PATIENT_REMOTE = {"KILN_REMOTE_TIMEOUT_MS": "10000"}
# In place of the 5 s for which a flush waits for a failing store, and a client for a hung service.
IMPATIENT = {"KILN_TEST_PATIENCE_MS": "500"}
# A harmless library. A sanitized launcher has to be told to put up with it.
PRELOAD = {"LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "verify_asan_link_order=0"}

needs_root = requires("root")
# conftest.py leaves these tests out of the runs that they are not for.
only_in_full = pytest.mark.only_in_full
not_sanitized = pytest.mark.not_sanitized
with_cache = pytest.mark.with_cache
shares_indexes = pytest.mark.shares_indexes

Effect = namedtuple("Effect", "status stdout stderr files")


def install(prefix):
    """Copies the programs that the suite lists in BUILD. Each other one gets a stand-in that notes
    its name in the file "unlisted", since a suite's cached result must depend on all that it ran.
    """
    prefix.chmod(0o755)
    directory = prefix / "bin"
    for path in directory, prefix / "lib":
        path.mkdir()
        path.chmod(0o755)
    for path in map(Path, os.environ["KILN_TEST_PROGRAMS"].split()):
        if path.suffix != ".h":
            shutil.copy(RUNFILES / path, prefix / "lib" if path.suffix == ".so" else directory)
    shutil.copy(RUNFILES / "integration_tests/tsan.supp", directory)
    (prefix / "unlisted").touch()
    (prefix / "unlisted").chmod(0o666)
    for name in set(PROGRAMS) - set(os.listdir(directory)):
        (directory / name).write_text(f"#!/bin/sh\necho {name} >>'{prefix}/unlisted'\nexit 127\n")
        (directory / name).chmod(0o755)
    return directory


def wait_for(condition, what="the condition"):
    """It asks less often as time passes, since many conditions start a program."""
    start = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - start
        assert waited < TIMEOUT, f"timed out waiting for {what}"
        time.sleep(min(0.002 + waited / 10, 0.05))
    return result


def process_state(pid):
    """The state letter, or None if the process has ended."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
        threads = len(os.listdir(f"/proc/{pid}/task"))
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state in "ZX" and threads == 1 else state


def suspend(pid):
    """On a busy machine, threads go on serving for a while after SIGSTOP is sent."""
    os.kill(pid, signal.SIGSTOP)
    tasks = f"/proc/{pid}/task"
    wait_for(lambda: {*map(process_state, os.listdir(tasks))} <= {"T", "Z", None}, "a stop")


def processes_in(directory):
    """pid: name of the processes that work in the directory."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "cwd").readlink() == directory:
                found[int(entry.name)] = (entry / "comm").read_text().strip()
    return found


@functools.cache
def load_descriptors(descriptor_set):
    """The last file, and the classes of its messages."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    files = descriptor_pb2.FileDescriptorSet.FromString((RUNFILES / descriptor_set).read_bytes())
    pool = descriptor_pool.DescriptorPool()
    factory = message_factory.MessageFactory(pool)
    for file in files.file:
        pool.Add(file)
    types = (pool.FindMessageTypeByName(f"{file.package}.{m.name}") for m in file.message_type)
    return file, {found.name: factory.GetPrototype(found) for found in types}


class Stub:
    """Calls a file's methods with grpcio, knowing only its descriptor set."""

    def __init__(self, channel, descriptor_set):
        file, classes = load_descriptors(descriptor_set)
        vars(self).update(classes)
        for service, method in ((s, m) for s in file.service for m in s.method):
            ends = (method.client_streaming, method.server_streaming)
            kind = "_".join("stream" if streams else "unary" for streams in ends)
            call = getattr(channel, kind)(
                f"/{file.package}.{service.name}/{method.name}",
                request_serializer=lambda request: request.SerializeToString(),
                response_deserializer=getattr(self, method.output_type.split(".")[-1]).FromString,
            )
            setattr(self, method.name, call)


class Workspace:
    """A directory to compile in, with a Kiln of its own."""

    def __init__(self, root, bin_dir):
        self.root = root
        self.bin = bin_dir
        self.dir = root / "work"
        self.dir.mkdir()
        self.kiln_dir = root / "kiln"
        self.env = {"PATH": f"{bin_dir}:/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.env["TSAN_OPTIONS"] = f"suppressions={bin_dir}/tsan.supp"
        self.process_options = {"umask": 0o022}
        self.prefix = []  # an nsenter command that leads to another machine

    def close(self):
        services = "cache", "store", "trace", "heap", "gpu", "gateway"
        pids = [pid for service in services for pid in self.daemon_pids(service)]
        self.kiln("down")
        # LeakSanitizer reports after the daemon has let go of its lock.
        wait_for(lambda: not any(map(process_state, pids)), "the daemon to exit")
        for log in map(self.log, services):
            assert not re.search("Sanitizer|runtime error", log), log

    def discard(self):
        """Closes it, before its files are removed. A cache daemon that stops in good order first
        hashes the compilers, which would take a third of the suites' time and serve nobody. Only
        the sanitizers need it to."""
        pid = None if SANITIZED else cache_socket.daemon_pid(self.kiln_dir, TIMEOUT)
        if pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            wait_for(lambda: not process_state(pid), "the daemon to die")
        if not pid or len(list(self.kiln_dir.glob("run/*.lock"))) > 1:
            self.close()

    def become_nobody(self):
        for path in (self.root, *self.root.rglob("*")):
            os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
        self.process_options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def __truediv__(self, name):
        return self.dir / name

    def write(self, name, *lines):
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    def script(self, name, *lines, shell="/bin/sh"):
        self.write(name, f"#!{shell}", *lines).chmod(0o755)

    def link(self, name, target):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).unlink(missing_ok=True)
        (self / name).symlink_to(target)

    def start(self, command, env=None, **options):
        defaults = {"cwd": self.dir, "stdin": subprocess.DEVNULL}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = shlex.split(command) if isinstance(command, str) else command
        if self.prefix:
            words = [*self.prefix, "env", "-C", (defaults | options)["cwd"], *words]
        return subprocess.Popen(
            words,
            env={"KILN_DIR": str(self.kiln_dir)} | self.env | (env or {}),
            **defaults | pipes | self.process_options | options,
        )

    def run(self, command, input=None, timeout=TIMEOUT, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(command, **options)
        stdout, stderr = process.communicate(input, timeout=timeout)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def must(self, command, **options):
        done = self.run(command, **options)
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done

    def kiln(self, arguments):
        return self.must(f"kiln {arguments}", cwd=self.root).stdout.decode()

    def stats(self):
        return json.loads(self.kiln("cache stats --json"))

    def call_cache(self, method):
        """Starts the daemon if none is running."""
        response = cache_socket.call(self.kiln_dir, method, TIMEOUT)
        if response is None:
            self.stats()
            response = cache_socket.call(self.kiln_dir, method, TIMEOUT)
        assert response is not None, self.log()
        return response

    def zero(self):
        self.call_cache("ZeroStats")

    def counts(self):
        """How many runs were a "hit", a "miss", or uncached for each reason."""
        _, messages = load_descriptors("protos/kiln/cache/v1/cache.binpb")
        stats = messages["GetStatsResponse"].FromString(self.call_cache("GetStats"))
        counts = {row.reason: row.count for row in stats.uncached}
        counts |= {"hit": stats.phase_profile.hit_count, "miss": stats.phase_profile.miss_count}
        return {name: count for name, count in counts.items() if count}

    def why(self, paths=""):
        return json.loads(self.must(f"kiln cache why --json {paths}").stdout)

    def settle(self):
        """The daemon writes an entry after its launcher has gone, and each call waits for that."""
        cache_socket.call(self.kiln_dir, "GetStats", TIMEOUT)

    def stored_files(self, area="*"):
        self.settle()
        return sorted(self.kiln_dir.glob(f"cache/v1/{area}/*/*"))

    def log(self, service="cache"):
        with contextlib.suppress(OSError):
            return (self.kiln_dir / f"run/{service}.log").read_text(errors="replace")
        return ""

    def daemon_pids(self, service="cache"):
        return [int(pid) for pid in re.findall(r"serves .* as process (\d+)", self.log(service))]

    def daemon_pid(self):
        self.stats()
        return wait_for(self.daemon_pids, "the daemon's log")[-1]

    def snapshot(self):
        files = {}
        for path in self.dir.rglob("*"):
            status = path.lstat()
            content = None
            if stat.S_ISREG(status.st_mode):
                content = path.read_bytes()
            elif stat.S_ISLNK(status.st_mode):
                content = os.readlink(path)
            files[str(path.relative_to(self.dir))] = (oct(status.st_mode), status.st_gid, content)
        return files

    def effect(self, command, prepare=None, runner=None, **options):
        """All that a command does. The files that it, or `prepare`, made are removed again."""
        before = set(self.dir.rglob("*"))
        if prepare:
            prepare()
        done = (runner or self.run)(command, **options)
        files = self.snapshot()
        for path in sorted(set(self.dir.rglob("*")) - before, reverse=True):
            path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
        return Effect(done.returncode, done.stdout, done.stderr, files)

    def same_as_bare(self, command, bare=None, **options):
        """Kiln goes first, so that its compile follows an edit at once. `bare` is the bare
        command's effect, if that is known already."""
        words = shlex.split(command) if isinstance(command, str) else command
        through = self.effect(["kiln-cc", *words], **options)
        bare = bare or self.effect(command, **options)
        assert (through.status, through.stdout, through.stderr) == bare[:3]
        names = through.files.keys() | bare.files.keys()
        assert [name for name in names if through.files.get(name) != bare.files.get(name)] == []
        return through

    def check(self, command, outcome, **options):
        """The command does what it does bare, and counts once, as `outcome`."""
        effect = self.same_as_bare(command, **options)
        assert self.counts() == {outcome: 1}
        self.zero()
        return effect

    def cached(self, command, **options):
        """It is a miss now, and a hit from then on."""
        before = self.snapshot()
        effect = self.check(command, "miss", **options)
        # From the same files, the bare command would do again what it has just done.
        self.check(command, "hit", bare=effect if self.snapshot() == before else None, **options)
        return effect

    def uncached(self, command, reason, **options):
        self.check(command, reason, **options)
        return self.check(command, reason, **options)


def skipping_clock(w, **settings):
    """The environment for a program whose clock skips. clock_skips.c has the settings."""
    library = w.root / "clock_skips.so"
    source = RUNFILES / "integration_tests/testdata/clock_skips.c"
    w.must(["gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library])
    settings = {f"CLOCK_{name.upper()}": str(value) for name, value in settings.items()}
    return PRELOAD | {"LD_PRELOAD": str(library)} | settings


def fuzz(w, service, target, *seeds, flags=()):
    """The target finds more code than its seeds reach, and nothing wrong."""
    corpus = w / f"corpus-{target}"
    corpus.mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    length = f"-seed=1 -runs={100_000 if FULL else 2000}"
    if seconds := os.environ.get("KILN_TEST_FUZZ_SECONDS"):
        length = f"-max_total_time={seconds}"
    command = [RUNFILES / f"services/{service}/fuzz/fuzzer", f"--target={target}", *flags]
    command += [*length.split(), "-timeout=60", corpus.name]
    command += [f"-artifact_prefix={os.environ['TEST_UNDECLARED_OUTPUTS_DIR']}/{target}-"]
    # A short run would spend a third of its time on weighing inputs and on touching new memory.
    is_short = not FULL and not seconds
    command += ["-entropic=0"] * is_short
    env = os.environ | ({"ASAN_OPTIONS": "quarantine_size_mb=16"} if is_short else {})
    done = subprocess.run(command, cwd=w.dir, env=env, capture_output=True)
    report = done.stderr.decode(errors="replace")
    assert done.returncode == 0, report[-6000:]
    print(target, report.splitlines()[-1])
    first, last = (int(re.search(rf"{word} +cov: (\d+)", report)[1]) for word in ("INITED", "DONE"))
    assert 40 < first < last


def large_source(marker="ONE", size=200000):
    """Its object is large enough for a reflink or a hard link."""
    return f'char table[{size}] = "PAYLOAD{marker}";'


# Takes minutes to compile, in cc1 or clang itself.
ENDLESS_SOURCE = "\n".join(
    ["#define M0"] + [f"#define M{i + 1} M{i} M{i}" for i in range(36)] + ["M36"]
)
