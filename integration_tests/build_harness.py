"""What the tests of `kiln build` share: running it, a small project, and made-up logs."""

import json
import shlex
import struct
from machine import rust_bin


COMPILE, CRATE, LINK, STEP = 1, 2, 3, 5
HIT, MISS = 1, 2
PHASE_COUNT = 18


class Report(dict):
    """What `kiln build --json` prints."""

    @property
    def id(self):
        return self["run"]["id"]

    @property
    def totals(self):
        return self["run"]["build"]

    @property
    def labels(self):
        return {label["key"]: label["value"] for label in self["run"]["labels"]}

    @property
    def work(self):
        return {c["name"]: c for c in self["commands"] if c["action"] != "ACTION_QUERY"}

    @property
    def outcomes(self):
        return {name: c["outcome"].removeprefix("OUTCOME_") for name, c in self.work.items()}

    @property
    def advice(self):
        return {row["rule"]: row for row in self["advice"]}

    def needs_of(self, name):
        names = {command["index"]: command["name"] for command in self["commands"]}
        return {names[index] for index in self.work[name]["needs"]}

    def longest_chain(self, name):
        """The critical path to a command, by the durations that this build happened to have."""

        def duration_ns(chain):
            return sum(self.work[each]["duration_ns"] for each in chain)

        chains = map(self.longest_chain, self.needs_of(name))
        return [*max(chains, key=duration_ns, default=[]), name]

    @property
    def tree(self):
        """Each program as the names from the build's command down to it."""
        paths = {0: ()}
        for program in self["programs"]:
            paths[program["number"]] = (*paths[program["parent_number"]], program["name"])
        return [" > ".join(path) for path in paths.values() if path]

    def program(self, name):
        (program,) = (program for program in self["programs"] if program["name"] == name)
        return program

    def names(self, field):
        return [row["name"] for row in self[field]]


def report_in(stderr):
    text = stderr.decode(errors="replace")
    return Report(json.loads(text[("\n" + text).rindex("\n{") :]))


def build(w, command, flags="", status=0, prefix="", **options):
    words = shlex.split(command) if isinstance(command, str) else command
    start = shlex.split(f"{prefix} kiln build --json {flags} --")
    done = w.run([*start, *words], **options)
    assert done.returncode == status, done.stderr.decode(errors="replace")
    assert b"Sanitizer" not in done.stderr and b"runtime error" not in done.stderr
    report = report_in(done.stderr)
    report.stdout = done.stdout
    return report


def write_sources(w):
    """A program of main.c and a library of a.c and b.c. It prints 3."""
    w.write("all.h", "int a(void), b(void);")
    w.write("one.h", "#define ONE 1")
    w.write("a.c", '#include "all.h"', '#include "one.h"', "int a(void) { return ONE; }")
    w.write("b.c", '#include "all.h"', "int b(void) { return 2; }")
    w.write(
        "main.c",
        '#include "all.h"',
        "int printf(const char *, ...);",
        'int main(void) { printf("%d", a() + b()); }',
    )


def write_project(w, compiler="/usr/bin/gcc"):
    write_sources(w)
    w.write(
        "Makefile",
        f"CC = {compiler}",
        "app: main.o libab.a; $(CC) -o $@ $^",
        "libab.a: a.o b.o; rm -f $@ && ar rcs $@ $^",
    )


def use_rust(w):
    w.env["PATH"] = f"{rust_bin()}:{w.env['PATH']}"
    w.env["CARGO_HOME"] = str(w.root / "home")


def write_crate(w, name, source, *lines, kind="lib"):
    manifest = ["[package]", f'name = "{name}"', 'version = "0.1.0"', 'edition = "2021"']
    directory = "." if kind == "main" else name
    w.write(f"{directory}/Cargo.toml", *manifest, *lines)
    w.write(f"{directory}/src/{kind}.rs", source)


def busy_source(name, count):
    """Takes gcc -O2 about 3 ms for each of the count."""
    body = "{ for (int i = 0; i < n; i++) p[i] = p[i] * %d + p[n - i] / (i + 3); }"
    return "\n".join(f"void {name}{i}(int *p, int n) {body % i}" for i in range(count))


def encode(value):
    if isinstance(value, str):
        return encode(len(value.encode()) + 1) + value.encode() + b"\0"
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode(value >> 7)


def record(kind, *values):
    body = b"".join(map(encode, values))
    return struct.pack("<BBI", 0xB7, kind, len(body)) + body + struct.pack("<i", ~len(body))


def log_begin(cores=2, memory_bytes=2**30):
    return b"KILNBUILD\1" + record(0, 0, 10**18, "make", "/w", cores, memory_bytes, 1)


def log_command(
    id, start_ms, end_ms, inputs, output, action=COMPILE, cause=("first_seen", ""), status=0, pid=()
):
    """A miss. Older logs have no `pid`."""
    start, end, paths = start_ms * 10**6, end_ms * 10**6, [f"/w/{p}" for p in (*inputs, output)]
    source, phases = paths[0] if action != LINK else "", [0] * PHASE_COUNT
    costs = (end - start, 2**28, 0, 0, 0, 2**24, 2**23)
    return (
        record(2, id, start, action, 2, "gcc", source, paths[-1], output, "", *pid)
        + record(3, id, 0, *paths)
        + record(4, id, id, *phases, len(inputs), *range(len(inputs)), 1, len(inputs))
        + record(
            5,
            id,
            end,
            MISS,
            status,
            0,
            *costs,
            "bfd",
            cause[0],
            "",
            cause[1],
            " ".join(cause),
            *phases,
        )
    )


def log_start(pid, parent_pid, ms, command):
    return record(7, pid, parent_pid, ms * 10**6, 0, 0, "\0".join(command.split()))


def log_end(pid, ms, status=0, cpu_ms=0, ending=2):
    return record(8, pid, ms * 10**6, ending, status, cpu_ms * 10**6, 2**20)


def log_program(pid, parent_pid, start_ms, end_ms, command, **end):
    return log_start(pid, parent_pid, start_ms, command) + log_end(pid, end_ms, **end)


def log_tool(pid, parent_pid, start_ms, end_ms, *files, **options):
    start = log_start(pid, parent_pid, start_ms, "/usr/bin/gcc")
    return start + log_command(pid, start_ms, end_ms, *files, pid=[pid], **options)


def log_hit(pid, parent_pid, start_ms, end_ms, wait_ms):
    """A compile that came from the shared store, after waiting for it."""
    start, end, phases = start_ms * 10**6, end_ms * 10**6, [0] * PHASE_COUNT
    return (
        log_start(pid, parent_pid, start_ms, "/usr/bin/gcc")
        + record(2, pid, start, COMPILE, 0, "gcc", f"/w/{pid}.c", f"/w/{pid}.o", "", "", pid)
        + record(4, pid, pid, *phases, 0, 0, wait_ms * 10**6)
        + record(5, pid, end, HIT, *[0] * 9, *[""] * 5, *phases)
    )


# In the order of the log's record.
STORE_USE = {
    "wait_ns": 0,
    "lookup_count": 10,
    "skipped_count": 2,
    "hit_count": 8,
    "download_bytes": 5 << 20,
    "upload_bytes": 1 << 20,
    "prefetched_count": 12,
    "prefetched_bytes": 4 << 20,
    "prefetch_used_count": 6,
    "prefetch_used_bytes": 3 << 20,
}


def log_store_use(**changes):
    return record(9, *(STORE_USE | changes).values())


def log_finish(end_ms, status=0, oom_kill_count=0):
    return record(6, end_ms * 10**6, status, 0, 0, oom_kill_count)


LOG_PARTS = [
    log_begin(),
    record(1, "branch", "main"),
    log_command(1, 0, 1000, ["a.c", "all.h"], "a.o", cause=("file_changed", "/w/all.h")),
    log_command(2, 0, 400, ["b.c", "all.h"], "b.o"),
    log_command(3, 1100, 1600, ["a.o", "b.o"], "app", LINK),
    log_finish(1700),
]

# A configure step with a probe, and then make with a generator, two compiles and their link.
LOG_WITH_PROGRAMS = b"".join(
    [
        log_begin(),
        log_start(1, 0, 0, "/bin/sh -c all"),
        log_start(2, 1, 0, "../src/configure -q"),
        log_tool(3, 2, 100, 1300, ["t.o"], "t", LINK),
        log_end(2, 2000),
        log_start(4, 1, 2000, "/usr/bin/make -j2"),
        log_program(5, 4, 2000, 5000, "/usr/bin/python3 tools/gen.py out", cpu_ms=3000),
        log_tool(6, 4, 2000, 3000, ["a.c"], "a.o"),
        log_tool(7, 4, 5000, 5500, ["b.c"], "b.o"),
        log_tool(8, 4, 5600, 5900, ["a.o", "b.o"], "app", LINK),
        log_end(4, 5900),
        log_finish(6000),
        log_store_use(),
    ]
)
