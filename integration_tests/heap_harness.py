"""What the tests of the heap profiler share: its commands, and programs with known allocations."""

import contextlib
import functools
import json
import re
import shlex
import subprocess
from collections import Counter

from harness import RUNFILES, TIMEOUT
from machine import rust_bin

SOURCES = RUNFILES / "integration_tests/testdata/heap"
MEBIBYTE = 1 << 20
EXACT = "--sample-bytes 1"
# No frame pointers, and every call as the source has it.
FLAGS = "-O2 -g -w -D_GNU_SOURCE -pthread -fno-builtin -fomit-frame-pointer"
LIBRARIES = "/usr/lib/x86_64-linux-gnu"


def known_bytes(scale):
    """What each function of known.c allocates, retains, and holds at the peak."""
    return {
        "planted_leak": (10**6 * scale, 10**6 * scale, 0),
        "churn": (1500000 * scale, 0, 0),
        "spike": (3 * 10**6 * scale, 0, 3 * 10**6 * scale),
        "family": (36 * 4096, 0, 0),
        "born_here": (50110, 0, 10),
    }


@functools.cache
def compile_once(directory, compiler, source, flags):
    program = directory / f"{source.partition('.')[0]}{compile_once.cache_info().currsize}"
    words = (
        [rust_bin() / "rustc", "-O", "-g"] if compiler == "rustc" else [compiler, *FLAGS.split()]
    )
    subprocess.run([*words, SOURCES / source, *shlex.split(flags), "-o", program], check=True)
    return program


def names(stack):
    return [frame["function"] for frame in stack["frames"]]


class Process(dict):
    def under(self, function, field, stacks="stacks"):
        """Summed over the stacks that have the function."""
        return sum(stack[field] for stack in self[stacks] if function in names(stack))

    def stack_of(self, size):
        (stack,) = (s for s in self["stacks"] if s["allocated_bytes"] == size)
        return stack

    def figures(self, function):
        return tuple(self.under(function, f"{m}_bytes") for m in ("allocated", "retained", "peak"))

    def assert_whole(self):
        assert (self["coverage"], self["warnings"]) == ("COVERAGE_FULL", [])
        for field in "allocated_bytes", "retained_bytes", "peak_bytes":
            assert self[field] == sum(stack[field] for stack in self["stacks"])


class Profile(dict):
    @property
    def id(self):
        return self["profile"]["id"]

    @property
    def processes(self):
        return [Process(process) for process in self["processes"]]

    @property
    def only(self):
        (process,) = self.processes
        return process

    @property
    def programs(self):
        return sorted(process["program"].rpartition("/")[2] for process in self.processes)

    def of(self, program):
        name = str(program).rpartition("/")[2]
        (process,) = (p for p in self.processes if p["program"].rpartition("/")[2] == name)
        return process


class Heap:
    """`kiln heap` in a workspace."""

    def __init__(self, w, **env):
        self.w, self.env = w, env
        self.library = w.bin.parent / "lib/libkiln_heap.so"

    def build(self, source, flags="", compiler=None):
        compiler = compiler or {"c": "gcc", "cc": "g++", "rs": "rustc"}[source.partition(".")[2]]
        return compile_once(self.w.bin, compiler, source, flags)

    def run(self, arguments, env=None, **options):
        done = self.w.run(f"kiln heap {arguments}", env=self.env | (env or {}), **options)
        assert not re.search(rb"Sanitizer:|runtime error", done.stderr), done.stderr
        return done

    def text(self, arguments, **options):
        done = self.run(arguments, **options)
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done.stdout.decode()

    def json(self, arguments):
        return json.loads(self.text(f"{arguments} --json"))

    def error(self, arguments, **options):
        done = self.run(arguments, **options)
        assert (done.returncode, done.stdout) == (1, b""), done.stderr
        return done.stderr.decode()

    def top(self, arguments=""):
        return Profile(self.json(f"top {arguments}"))

    def ids(self):
        return [profile["id"] for profile in self.json("list")["profiles"]]

    def profile(self, command, flags=EXACT, status=0, view="", **options):
        """It also has the command's stdout and stderr."""
        done = self.run(f"run {flags} -- {command}", **options)
        assert done.returncode == status, done.stderr.decode(errors="replace")
        found = re.search(rb"kiln: heap profile (\w+) has", done.stderr)
        assert found, done.stderr
        profile = self.top(f"{found[1].decode()} {view}")
        profile.stdout, profile.stderr = done.stdout, done.stderr.decode(errors="replace")
        return profile

    def folded(self, arguments):
        stacks = Counter()
        for line in self.text(f"export --format folded {arguments}").splitlines():
            stack, _, size = line.rpartition(" ")
            stacks[stack] += int(size)
        return stacks

    @contextlib.contextmanager
    def obedient(self, prefix, flags="", **options):
        """`hazards obey`, with `tell` to give it a line. It ends with its input."""
        command = f"{prefix} {self.build('hazards.c', flags)} obey"
        with open(self.w / "stderr", "w") as log:
            process = self.w.start(command, stdin=subprocess.PIPE, stderr=log, **options)

        def tell(line):
            process.stdin.write(f"{line}\n".encode())
            process.stdin.flush()
            assert process.stdout.readline() == b"done\n"

        process.tell = tell
        try:
            assert process.stdout.readline() == b"ready\n", (self.w / "stderr").read_text()
            yield process
        finally:
            process.stdin.close()
            process.wait(TIMEOUT)
            process.stdout.close()
