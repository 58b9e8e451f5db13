"""What the tests of the trace service share: its commands, made-up recordings, and a plain model
of how entries pair with exits."""

import json
import re
import shlex
import shutil
import struct
from collections import Counter, defaultdict, namedtuple

import grpc
from harness import RUNFILES, TIMEOUT, Stub
from machine import rust_bin
from store_harness import Store

SOURCES = RUNFILES / "integration_tests/testdata/trace"
XRAY = "-fxray-instrument -fxray-instruction-threshold=1"
XRAY_ENV = {
    "XRAY_OPTIONS": "patch_premain=true xray_mode=xray-basic xray_logfile_base=log.",
    "XRAY_BASIC_OPTIONS": "func_duration_threshold_us=0:max_stack_depth=4096",
}
ENTER, EXIT, TAIL_EXIT, ENTER_WITH_ARGUMENT = range(4)

Event = namedtuple("Event", "time thread function kind")
Call = namedtuple("Call", "thread stack start end self_ns")


class Tracer:
    """`kiln trace` in a workspace."""

    def __init__(self, w, **env):
        self.w, self.env = w, env

    def run(self, arguments, env=None, **options):
        return self.w.run(f"kiln trace {arguments}", env=self.env | (env or {}), **options)

    def must(self, arguments, **options):
        done = self.run(arguments, **options)
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done

    def text(self, arguments, **options):
        return self.must(arguments, **options).stdout.decode()

    def json(self, arguments):
        return json.loads(self.text(f"{arguments} --json"))

    def error(self, arguments, **options):
        done = self.run(arguments, **options)
        assert (done.returncode, done.stdout) == (1, b""), done.stderr
        return done.stderr.decode()

    def take(self, arguments, **options):
        """Imports files, and gives the run."""
        done = self.must(f"import {arguments}", **options)
        assert re.fullmatch(rb"[0-9a-f]+\n", done.stdout)
        run = self.json(f"show {done.stdout.decode().strip()}")["run"]
        assert re.findall("kiln: warning: (.*)", done.stderr.decode()) == run["warnings"]
        return run

    def take_bytes(self, content, flags=""):
        (self.w / "made").write_bytes(content)
        return self.take(f"made {flags}")

    def refusal(self, content, flags=""):
        (self.w / "made").write_bytes(content)
        return self.error(f"import made {flags}")

    def record(self, arguments, status=0, **options):
        """Gives the run, and the command's output."""
        done = self.run(f"record {arguments}", **options)
        assert done.returncode == status, done.stderr
        found = re.search(rb"kiln: recorded run (\w+)\n\Z", done.stderr)
        assert found, done.stderr
        return self.json(f"show {found[1].decode()}")["run"], done.stdout

    def rows(self, run, flags=""):
        return self.json(f"top {run['id']} {flags}")["functions"]

    def top(self, run, flags=""):
        return {row["symbol"]: row for row in self.rows(run, flags)}

    def calls(self, run, key="symbol"):
        counts = Counter()
        for row in self.rows(run):
            counts[row[key]] += row["calls"]
        return counts

    def events(self, run, flags=""):
        answer = self.json(f"events {run['id']} {flags}")
        kinds = {"EVENT_KIND_ENTER": ENTER, "EVENT_KIND_EXIT": EXIT}
        names = [function["symbol"] for function in answer["functions"]]
        return [
            Event(e["t_ns"], e["thread_id"], names[e["function_index"]], kinds[e["kind"]])
            for e in answer["events"]
        ]

    def stacks(self, run, flags=""):
        lines = self.text(f"export {run['id']} --format folded {flags}").splitlines()
        stacks = Counter()
        for stack, _, ns in (line.rpartition(" ") for line in lines):
            stacks[stack] += int(ns)
        return stacks

    def build(self, name, command):
        """Once for each name. Sources are those of testdata/trace."""
        if not (self.w / name).exists():
            for source in SOURCES.iterdir():
                shutil.copyfile(source, self.w / source.name)
            words = shlex.split(command)
            if words[0] == "rustc":
                words[0] = rust_bin() / "rustc"
            self.w.must([*words, "-o", name], env={"RUSTC_BOOTSTRAP": "1"})
        return name


class Client:
    def __init__(self, channel):
        self.trace = Stub(channel, "protos/kiln/trace/v1/trace.binpb")
        self.symbols = Stub(channel, "protos/kiln/trace/v1/symbols.binpb")

    def call(self, method, **fields):
        stub = self.trace if hasattr(self.trace, method) else self.symbols
        return getattr(stub, method)(getattr(stub, f"{method}Request")(**fields), timeout=TIMEOUT)

    def send(self, *requests):
        """An import. Gives its run."""
        messages = (self.trace.ImportRequest(**fields) for fields in requests)
        return list(self.trace.Import(messages, timeout=TIMEOUT))[-1].run


class Server(Store):
    """A kiln-trace on a port. Its client takes no larger messages than any gRPC client does."""

    program = "kiln-trace"

    def connect(self, options=()):
        options = [("grpc.use_local_subchannel_pool", 1), *options]
        self.channels.append(grpc.insecure_channel(self.address, options))
        return Client(self.channels[-1])

    @property
    def t(self):
        return Tracer(self.w, KILN_GATEWAY=self.url)


def xray_log(events, version=3, ticks_per_second=10**9):
    """A basic log, with garbage wherever XRay leaves some."""
    junk = b"\xa5" * 16
    parts = [struct.pack("<HHIQ16s", version, 0, 3, ticks_per_second, junk)]
    for time, thread, function, kind in events:
        process = 77 if version == 3 else time % 2**32
        parts.append(struct.pack("<HBBiQII8s", 0, 1, kind, function, time, thread, process, junk))
        if kind == ENTER_WITH_ARGUMENT:
            parts.append(struct.pack("<HHiIIQ8s", 1, 0xA5A5, function, thread, process, 42, junk))
    return b"".join(parts)


def random_events(rng, count, threads=3, functions=6, faults=0.02):
    """In time order, with no two at one time. A few exits are missing, and a few have no entry."""
    stacks, events, time = defaultdict(list), [], 1000
    while len(events) < count:
        thread = 100 + rng.randrange(threads)
        stack = stacks[thread]
        time += rng.choice((1, 20, 300, 5000)) + rng.randrange(50)
        if rng.random() < faults:
            events.append(Event(time, thread, 1 + rng.randrange(functions), EXIT))
        elif not stack or (rng.random() < 0.5 and len(stack) < 12):
            stack.append(1 + rng.randrange(functions))
            events.append(Event(time, thread, stack[-1], rng.choice((ENTER, ENTER_WITH_ARGUMENT))))
        elif (function := stack.pop()) and rng.random() >= faults:
            events.append(Event(time, thread, function, rng.choice((EXIT, TAIL_EXIT))))
    return events


def as_imported(events):
    """What a log of these gives without its binary."""
    kinds = {ENTER: ENTER, ENTER_WITH_ARGUMENT: ENTER, EXIT: EXIT, TAIL_EXIT: EXIT}
    start = min(event.time for event in events)
    return [
        Event(time - start, thread, f"#{function}", kinds[kind])
        for time, thread, function, kind in sorted(events, key=lambda event: event.time)
    ]


def pair(events):
    """Gives the calls, and how many exits of each function had no entry."""
    stacks, calls, unmatched = defaultdict(list), [], Counter()

    def leave(thread, time):
        stack = stacks[thread]
        names = tuple(frame[0] for frame in stack)
        function, start, below = stack.pop()
        calls.append(Call(thread, names, start, time, time - start - below))
        if stack:
            stack[-1][2] += time - start
        return function

    for time, thread, function, kind in events:
        if kind == ENTER:
            stacks[thread].append([function, time, 0])
        elif all(frame[0] != function for frame in stacks[thread]):
            unmatched[function] += 1
        else:
            while leave(thread, time) != function:
                pass
    for thread, stack in stacks.items():
        while stack:
            leave(thread, events[-1].time)
    return calls, unmatched


def totals(calls):
    """For each function: calls, self time and inclusive time."""
    sums = defaultdict(lambda: [0, 0, 0])
    for call in calls:
        *callers, function = call.stack
        sums[function][0] += 1
        sums[function][1] += call.self_ns
        sums[function][2] += 0 if function in callers else call.end - call.start
    return dict(sums)


def totals_of(rows, key="symbol"):
    return {r[key]: [r["calls"], r["self_ns"], r["inclusive_ns"]] for r in rows if r["calls"]}


def fdr_log(buffers, version=5):
    """`buffers` is a list of lists of events, each of one thread."""

    def metadata(kind, layout, *values):
        return struct.pack("<B" + layout, kind << 1 | 1, *values).ljust(16, b"\xa5")

    size = 4096
    log = struct.pack("<HHIQQQ", version, 1, 3, 10**9, size, 0)
    for events in buffers:
        now = events[0].time
        body = metadata(0, "I", events[0].thread) + metadata(4, "QI", 1, 2)
        body += metadata(9, "I", 77) * (version >= 3) + metadata(2, "HQ", 0, now)
        for time, _, function, kind in events:
            if time - now >= 2**32:
                body += metadata(3, "Q", now := time)
            body += struct.pack("<II", function << 4 | kind << 1, time - now)
            body += metadata(6, "Q", 42) * (kind == ENTER_WITH_ARGUMENT)
            now = time
        if version == 1:
            log += (body + metadata(1, "")).ljust(size, b"\xa5")
        else:
            log += metadata(7, "Q", len(body)) + body
    return log


def perf_record(kind, body, misc=2):
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def perf_sample(time, addresses, process=7, period=1000):
    chain = [2**64 - 512, *addresses]
    fields = (addresses[0], process, process, time, period, len(chain), *chain)
    return perf_record(9, struct.pack(f"<QIIQQQ{len(chain)}Q", *fields))


def perf_side(kind, time, body, process=7, misc=2):
    """A record that is no sample, with the fields that `sample_id_all` adds."""
    body += bytes(-len(body) % 8)
    return perf_record(kind, body + struct.pack("<IIQ", process, process, time), misc)


def perf_mapping(time, start, path, process=7):
    body = struct.pack("<IIQQQ", process, process, start, 0x1000, 0) + path.encode() + b"\0"
    return perf_side(1, time, body, process)


def perf_data(records, piped=False, attribute_bytes=128):
    """Of cpu-clock, with addresses, threads, times, call chains and periods."""
    fields = (1, attribute_bytes, 0, 1000, 0x127, 0, 1 << 18)
    attributes = struct.pack("<IIQQQQQ", *fields).ljust(attribute_bytes, b"\0")
    data = b"".join(records)
    if piped:
        return b"PERFILE2" + struct.pack("<Q", 16) + perf_record(64, attributes) + data
    entry = attributes + struct.pack("<QQ", 0, 0)
    places = (104, len(entry), 104, len(entry), 104 + len(entry), len(data))
    return (b"PERFILE2" + struct.pack("<6Q", *places)).ljust(104, b"\0") + entry + data


PERF_SCRIPT = """\
# a header
my shop  12/13 [001]  5.000100:    1000 cpu-clock:
\t  643 _ZN4shop3sumEi+0x13 (/opt/my shop (old)/shop)
\t  695 shop::Bag<int>::operator()(int) const+0x5 (/opt/my shop (old)/shop)
\t  6f3 main (/opt/my shop (old)/shop)

my shop  12/14 [000]  5.000200:    3000 cpu-clock:
\t    0 [unknown] (/lib/libc.so.6)
\t  6f3 main (/opt/my shop (old)/shop)

"""

CHROME = """\
{"otherData": {"nested": [1, {"a": null}]}, "traceEvents": [
  {"ph": "X", "pid": 1, "tid": 2, "ts": 1700000000000001.5, "dur": 2, "name": "child \\u00e9"},
  {"ph": "B", "pid": 1, "tid": 2, "ts": 1700000000000000, "name": "parent", "args": {"x": [1]}},
  {"ph": "E", "pid": 1, "tid": 2, "ts": 1700000000000010},
  {"ph": "M", "pid": 1, "tid": 2, "name": "thread_name", "args": {"name": "worker"}},
  {"ph": "X", "pid": 1, "tid": "io", "ts": "1700000000000004", "dur": 1e1, "name": "read"}
]}
"""
