"""Made-up profiles of compilers, and a plain reader of rustc's."""

import json
import struct
from collections import defaultdict, namedtuple

INSTANT, INTEGER = 2**48 - 1, 2**48 - 2
FIRST_ADDRESS_ID, METADATA_ID = 100_000_003, 100_000_001

Span = namedtuple("Span", "kind label thread start end")


def self_profile(spans, version=9, page_bytes=4096, start_time=10**18):
    """Queries' labels go through the index, and every label has an argument."""
    word = "I" if version == 8 else "Q"
    events, strings, index = (
        bytearray(magic + struct.pack("<I", version)) for magic in (b"MMES", b"MMSD", b"MMSI")
    )

    def add(content):
        strings.extend(content + b"\xff")
        return FIRST_ADDRESS_ID + len(strings) - len(content) - 1

    for number, (kind, label, thread, start, end) in enumerate(spans):
        id = add(struct.pack(f"<B{word}", 0xFE, add(label.encode())) + b"\x1eargument")
        if kind != "GenericActivity":
            index.extend(struct.pack(f"<2{word}", number, id - FIRST_ADDRESS_ID))
            id = number
        fields = (thread, start % 2**32, end % 2**32, end >> 32, start >> 32)
        events.extend(struct.pack(f"<2{word}3I2H", add(kind.encode()), id, *fields))
    metadata = {"start_time": start_time, "process_id": 7, "cmd": "rustc --crate-name shop x.rs"}
    address = add(json.dumps(metadata).encode()) - FIRST_ADDRESS_ID
    index.extend(struct.pack(f"<2{word}", METADATA_ID, address))
    pages = [
        struct.pack("<BI", tag, len(page)) + page
        for at in range(0, max(len(events), len(strings)), page_bytes)
        for tag, stream in enumerate((events, strings, index))
        if (page := stream[at : at + page_bytes])
    ]
    return b"MMPD" + struct.pack("<I", version) + b"".join(pages)


def spans_of(content):
    """Of format 9."""
    streams, at = [b"", b"", b""], 8
    while at < len(content):
        tag, size = struct.unpack_from("<BI", content, at)
        streams[tag] += content[at + 5 : (at := at + 5 + size)]
    events, strings, index = (
        streams[0][8:],
        streams[1],
        dict(struct.iter_unpack("<QQ", streams[2][8:])),
    )

    def text(id):
        if id <= METADATA_ID and id not in index:
            return "<unknown>"
        at, found = index.get(id, id - FIRST_ADDRESS_ID), ""
        while strings[at] != 0xFF:
            if strings[at] == 0xFE:
                found, at = found + text(*struct.unpack_from("<Q", strings, at + 1)), at + 9
            else:
                found, at = found + chr(strings[at]), at + 1
        return found.partition("\x1e")[0]

    return [
        Span(text(kind), text(id), thread, start | start_high << 32, end | end_high << 32)
        for kind, id, thread, start, end, end_high, start_high in struct.iter_unpack(
            "<2Q3I2H", events
        )
    ]


def covered(spans):
    total = reached = 0
    for span in sorted(spans, key=lambda span: span.start):
        total += max(0, span.end - max(span.start, reached))
        reached = max(reached, span.end)
    return total


def items_of(spans):
    """For each label: self time, time, wall time, count, load time and hashing time."""
    spans = [span for span in spans if span.end < INTEGER]
    own, stack = [span.end - span.start for span in spans], []
    for i in sorted(range(len(spans)), key=lambda i: (*spans[i][2:4], -spans[i].end, -i)):
        while stack and (
            spans[stack[-1]].thread != spans[i].thread or spans[stack[-1]].end < spans[i].end
        ):
            stack.pop()
        if stack:
            own[stack[-1]] -= spans[i].end - spans[i].start
        stack.append(i)
    by_label = defaultdict(list)
    for span, self_ns in zip(spans, own):
        by_label[span.label].append((span, self_ns))
    items = {}
    for label, parts in by_label.items():
        timed = [span for span, _ in parts if span.kind != "IncrementalResultHashing"]
        items[label] = (
            sum(ns for _, ns in parts),
            sum(span.end - span.start for span in timed),
            covered(timed),
            sum(span.kind not in ("IncrementalLoadResult", "QueryBlocked") for span in timed),
            sum(ns for span, ns in parts if span.kind == "IncrementalLoadResult"),
            sum(ns for span, ns in parts if span.kind == "IncrementalResultHashing"),
        )
    return items


SPANS = [
    Span("IncrementalLoadResult", "layout", 1, 110, 130),
    Span("QueryCacheHit", "layout", 1, 135, INSTANT),
    Span("IncrementalResultHashing", "typeck", 1, 150, 155),
    Span("Query", "typeck", 1, 140, 160),
    Span("Query", "typeck", 1, 100, 200),
    Span("QueryBlocked", "typeck", 2, 2**33, 2**33 + 7),
    Span("ArtifactSize", "object_file", 2, 2**40, INTEGER),
    Span("ArtifactSize", "object_file", 3, 5, INTEGER),
    Span("GenericActivity", "copy", 3, 300, 400),
    Span("GenericActivity", "copy", 4, 350, 450),
]

TABLE = """\
[Slow builds] Here is what I get:

+---------------+-----------+-----------------+----------+------------+-----------------------+
| Item          | Self time | % of total time | Time     | Item count | Incremental load time |
+---------------+-----------+-----------------+----------+------------+-----------------------+
| copy ........ | 25.50s    | 85.000          | 25.50s   | 256        | 0.00ns                |
+---------------+-----------+-----------------+----------+------------+-----------------------+
| codegen crate | 712.94ms  | 2.376           | 1.05s    | 1          | 3.20µs                |
| ...           | ...       |                 |          |            |                       |
(rows left out)
| typeck        | 17.00ns   | 0.000           | 17.00ns  | 9          | 0.00ns                |
+---------------+-----------+-----------------+----------+------------+-----------------------+
Total cpu time: 30.000000007s
+-------------+---------------+
| Item        | Artifact Size |
+-------------+---------------+
| object_file | 36552 bytes   |
+-------------+---------------+
Any ideas? | It takes | 5 minutes
"""

TIME_TRACE = json.dumps(
    {
        "traceEvents": [
            {"ph": "X", "ts": ts, "dur": dur, "name": name, "args": {"detail": detail}}
            for name, detail, ts, dur in (
                ("Source", "inc/b.h", 2, 3),
                ("Source", "./a.h", 1, 6),
                ("Source", "inc/b.h", 8, 1),
                ("Source", "part.cc", 7, 2),
                ("Frontend", "", 0, 10),
                ("InstantiateClass", "Bag<int>", 12, 2),
                ("InstantiateClass", "Bag<Bag<int>>", 11, 5),
                ("Frontend", "", 10, 7),
                ("OptFunction", "_Z1fIiEvv", 18, 1),
                ("OptModule", "src/shop.cc", 18, 2),
                ("Backend", "", 17, 4),
                ("ExecuteCompiler", "", 0, 22),
            )
        ],
        "beginningOfTime": 10**15,
    }
)
