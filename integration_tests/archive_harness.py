"""CI jobs that pass an archive on, and the archive's format as its headers describe it."""

import ctypes
import hashlib
import json
import re
import shutil
import struct
from collections import namedtuple
from pathlib import Path

import zstandard

ARTIFACT, ENTRY, CONTENTS, END = range(1, 5)
FILE_HEADER = struct.Struct("<8sQQ16s")
RECORD_HEAD = struct.Struct("<QQ32s16s")

Record = namedtuple("Record", "kind key id data")


class Xxh128(ctypes.Structure):
    _fields_ = [("low", ctypes.c_uint64), ("high", ctypes.c_uint64)]


def checksum(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_128bits
    function.argtypes, function.restype = [ctypes.c_char_p, ctypes.c_size_t], Xxh128
    return bytes(function(data, len(data)))[::-1]


def artifact(data):
    return Record(ARTIFACT, hashlib.sha256(data).digest(), checksum(data), data)


def read_records(path):
    """Without the one that ends them."""
    body = path.read_bytes()[FILE_HEADER.size :]
    rest, records = zstandard.ZstdDecompressor().decompressobj().decompress(body), []
    while rest:
        kind, size, key, id = RECORD_HEAD.unpack_from(rest)
        records.append(Record(kind, key, id, rest[RECORD_HEAD.size :][:size]))
        rest = rest[RECORD_HEAD.size + size :]
    assert records.pop().kind == END
    return records


def encode(records):
    records = [*records, Record(END, b"", b"", b"")]
    return b"".join(RECORD_HEAD.pack(r.kind, len(r.data), r.key, r.id) + r.data for r in records)


def file_around(body):
    return FILE_HEADER.pack(b"KILNARCH", 1, len(body), checksum(body)) + body


def file_of(content):
    return file_around(zstandard.ZstdCompressor().compress(content))


def peak_bytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def nonzero(answer):
    return {name: count for name, count in answer.items() if count and name != "content_bytes"}


class Jobs:
    """Each job has the same workspace, and an empty cache."""

    def __init__(self, w):
        self.w = w
        self.archive = w.root / "cache.kiln"

    def export(self):
        return nonzero(json.loads(self.w.kiln(f"cache export --json '{self.archive}'")))

    def import_(self, **options):
        done = self.w.must(["kiln", "cache", "import", "--json", self.archive], **options)
        return nonzero(json.loads(done.stdout))

    def empty(self):
        """It keeps the daemon, which would have to hash the compiler again."""
        self.w.call_cache("Clear")
        self.w.zero()

    def new_machine(self):
        self.w.discard()
        shutil.rmtree(self.w.kiln_dir)

    def next(self):
        """Ends one job and begins another. Returns the number of entries that went over."""
        count = self.export().get("entry_count", 0)
        self.empty()
        assert self.import_() == nonzero({"entry_count": count})
        return count
