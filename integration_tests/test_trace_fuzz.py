"""Runs each libFuzzer target briefly, from seeds that are made here."""

import gzip
import random
import re
import struct
import subprocess

import pytest
import zstandard
from build_harness import LOG_PARTS, LOG_WITH_PROGRAMS
from harness import RUNFILES, fuzz
from profile_harness import SPANS, TABLE, TIME_TRACE, self_profile
from store_harness import compress
from trace_harness import (
    CHROME,
    PERF_SCRIPT,
    XRAY,
    fdr_log,
    perf_data,
    perf_mapping,
    perf_record,
    perf_sample,
    perf_side,
    random_events,
    xray_log,
)

FUZZER = RUNFILES / "services/trace/fuzz/fuzzer"
EVENTS = random_events(random.Random(1), 24, functions=3, faults=0.1)
BUFFERS = [[event for event in EVENTS if event.thread == id] for id in (100, 101, 102)]
PERF_RECORDS = [
    perf_mapping(1, 0x1000, "/gone/shop"),
    perf_side(1, 1, struct.pack("<IIQQQ", 7, 7, 0x5000, 0x1000, 0x1000) + b"/shop\0"),
    perf_side(7, 2, struct.pack("<IIIIQ", 8, 7, 8, 7, 2)),
    perf_side(3, 3, struct.pack("<II", 8, 8) + b"child\0", process=8, misc=1 << 13),
    perf_side(2, 3, struct.pack("<QQ", 0, 17)),
    *(perf_sample(time, [0x5100 + 16 * time, 0x1020]) for time in range(4, 8)),
    perf_record(67, struct.pack("<I20sI", 7, b"\x11" * 20, 20) + b"/shop\0"),
    perf_record(78, struct.pack("<QQ", 2, 0) + b"cycles\0"),
    perf_record(80, struct.pack("<QI8s", 6, 8, b"x86_64")),
]
NAMES = [
    "_ZNK4shop3BagIiSaIiEEclEi",
    "_ZZN4shop3runEvENKUliE_clEi.cold",
    "_ZN4shop3run28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
    "_RNvXs_Cs1234_4shopINtB4_3BagpEINtB4_5CounthE5count",
    "<shop::run::{closure#0} as core::ops::FnOnce<()>>::call_once",
    "decltype (a<b) shop::operator< <int>(int) const &",
]


def perf_with_stacks():
    """A leader samples for its group, with the user's registers and stack."""
    fields = (1, 128, 0, 1000, 0x13137, 0xC, 1 << 18)
    attributes = struct.pack("<IIQQQQQ32xQI", *fields, 0x1C0, 64).ljust(128, b"\0")
    sample = struct.pack("<QQIIQQ", 1, 0x5100, 7, 7, 9, 1000) + struct.pack("<5Q", 2, 5, 1, 6, 2)
    sample += struct.pack("<5Q", 0, 2, 0x7010, 0x7000, 0x5100)
    sample += struct.pack("<10Q", 64, *[0x7020, 0x5120] * 4, 64)
    events = [perf_record(64, attributes + struct.pack("<Q", id)) for id in (1, 2)]
    return b"".join([b"PERFILE2\x10" + bytes(7), *events, PERF_RECORDS[1], perf_record(9, sample)])


def probe_log():
    header = struct.pack("<8s72sQII", b"KILNPRB\1", b"11" * 20, 1, 3, 5) + b"/shop"
    records = [(e.time, 0x1100 + 64 * e.function, 7, e.thread, e.kind % 3) for e in EVENTS]
    return header + b"".join(struct.pack("<QQIIQ", *r) for r in records + [(0, 1, 0, 0, 3)])


def stored_tables(t):
    t.take_bytes(CHROME.encode()), t.take_bytes(PERF_SCRIPT.encode())
    t.take_bytes(self_profile(SPANS))
    # The content follows the store's header and the format's version.
    files = sorted(t.w.kiln_dir.glob("trace/v1/runs/objects/tables/*"))
    unpacker = zstandard.ZstdDecompressor()
    return [unpacker.decompressobj().decompress(file.read_bytes()[10:]) for file in files]


def binaries(t, *commands):
    flags = "-O2 -shared -fPIC -nostdlib -Wl,-z,max-page-size=64,-Ttext=0x1000"
    flags += f" '-fdebug-prefix-map={t.w / '.'}=.'"
    names = [
        t.build(re.sub(r"\W", "", command), f"{command} {flags} busy.c") for command in commands
    ]
    return [(t.w / name).read_bytes() for name in names]


SEEDS = {
    "xray-basic": lambda t: [xray_log(EVENTS, version) for version in (1, 3)],
    "xray-fdr": lambda t: [fdr_log(BUFFERS[:1], 1), fdr_log(BUFFERS, 3), fdr_log(BUFFERS, 5)],
    "perf": lambda t: [
        perf_data(PERF_RECORDS),
        perf_data([perf_record(81, compress(b"".join(PERF_RECORDS)))], piped=True),
        perf_with_stacks(),
    ],
    "perf-script": lambda t: [PERF_SCRIPT.encode(), b"sh 1 1.5: 7 cycles: 1f main+0x1 (inlined)\n"],
    "chrome": lambda t: [CHROME.encode(), b'[{"ph":"X","ts":0,"dur":5,"name":"\\ud83d\\ude00"},'],
    "probes": lambda t: [probe_log()],
    "self-profile": lambda t: [self_profile(SPANS, 8, 200), self_profile(SPANS[:3])],
    "summary-table": lambda t: [TABLE.encode(), b"Item|Self time\na|1s\n" * 2],
    "time-trace": lambda t: [TIME_TRACE.encode()],
    "build": lambda t: [
        log + profile
        for log in (b"".join(LOG_PARTS), LOG_WITH_PROGRAMS)
        for profile in (b"", b"PROFILE" + self_profile(SPANS), b"PROFILE" + TIME_TRACE.encode())
    ],
    "packed": lambda t: [
        gzip.compress(CHROME.encode(), 0, mtime=0),
        compress(xray_log(EVENTS)),
        PERF_SCRIPT.encode("utf-16"),
    ],
    "tables": stored_tables,
    "binary": lambda t: binaries(t, "gcc -gdwarf-4", "gcc -g -gz", f"clang -gdwarf-5 {XRAY}"),
    "kernel-symbols": lambda t: [b"ffff0000 T _text\nffff1000 t a\nffff1100 W b\nf0 t c\t[m]\n"],
    "call-frames": lambda t: binaries(t, "gcc", "gcc -g -fno-asynchronous-unwind-tables"),
    "name": lambda t: [name.encode() for name in NAMES],
}


def test_each_target_has_seeds():
    listing = subprocess.run([FUZZER], capture_output=True, text=True).stdout
    assert listing.split() == [f"--target={name}" for name in SEEDS]


@pytest.mark.parametrize("target", SEEDS)
def test_no_input_breaks_the_parser(t, target):
    seeds = SEEDS[target](t)
    program = t.build("shop", f"clang -O2 -g {XRAY} -fPIC -shared -w shop.c till.c")
    fuzz(t.w, "trace", target, *seeds, flags=[f"--binary={program}"])
