"""Archives that cannot be used, who may send one, and the memory that a large one takes."""

import json
import os
import random
import shutil

import grpc
import pytest
from archive_harness import (
    ARTIFACT,
    CONTENTS,
    END,
    ENTRY,
    RECORD_HEAD,
    Jobs,
    Record,
    artifact,
    encode,
    file_around,
    file_of,
    peak_bytes,
    read_records,
)
from harness import FULL, RUNFILES, TIMEOUT, Stub, not_sanitized
from store_harness import fails_with

# The export of a step with one command inside it. It is never changed.
FIRST_VERSION = RUNFILES / "integration_tests/testdata/formats/archive-1.kiln"
MEBIBYTE = 1 << 20


@pytest.fixture
def jobs(w):
    return Jobs(w)


def refusal(w, command, status=1):
    done = w.run(f"kiln cache {command}")
    assert (done.returncode, done.stdout) == (status, b""), done.stderr
    return done.stderr.decode()


def test_an_archive_of_the_first_version_is_still_read(w, jobs):
    shutil.copy(FIRST_VERSION, jobs.archive)
    assert jobs.import_() == {"entry_count": 2}
    assert {record.kind for record in read_records(jobs.archive)} == {ARTIFACT, ENTRY, CONTENTS}


def test_a_file_that_is_not_whole_is_refused_before_the_cache_is_touched(w):
    whole = FIRST_VERSION.read_bytes()

    def changed(at):
        return whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :]

    cases = [(b"", "the file is empty"), (whole + b"\n", "is damaged")]
    cases += [(whole[:size], "is cut off") for size in (3, 8, 39, 40, len(whole) - 1)]
    cases += [(changed(at), "is damaged: it fails its checksum") for at in (30, 40, len(whole) - 1)]
    cases += [(foreign, "is not an archive of") for foreign in (b"\x1f\x8b", changed(0), bytes(99))]
    cases += [(changed(8)[:16], "has version 3, and this Kiln reads only up to 1")]
    for content, words in cases:
        (w / "bad").write_bytes(content)
        message = refusal(w, "import bad")
        assert message.startswith("kiln cache import: bad: ") and words in message
    assert not w.kiln_dir.exists()


def test_an_export_keeps_the_old_files_mode_and_takes_no_dash_for_a_name(w):
    w.write("private").chmod(0o600)
    w.kiln("cache export private")
    assert (w / "private").stat().st_mode & 0o777 == 0o600
    assert b"cannot go to stdout" in w.run("kiln cache export -").stderr


def test_paths_that_cannot_be_used_are_named(w):
    os.mkfifo(w / "pipe")
    assert "none does not exist, so nothing is imported" in refusal(w, "import none", status=3)
    for verb in "import", "export":
        assert "name the file to" in refusal(w, verb)
        for path in "pipe", ".":
            assert f"{path}: it is not a regular file" in refusal(w, f"{verb} {path}")
    assert "write none/file: No such file or directory" in refusal(w, "export none/file")
    assert os.listdir(w.dir) == ["pipe"]


def test_records_are_checked_although_the_file_has_its_checksum(w, jobs):
    _, entry, *_ = read_records(FIRST_VERSION)
    good = artifact(b"some output")
    cases = {
        "an output does not have its SHA-256": encode([good._replace(key=b"other")]),
        "an output does not have its checksum": encode([good._replace(id=b"other")]),
        "it lacks an output that an entry names": encode([entry]),
        "a record is of no known kind": encode([good._replace(kind=9)]),
        "a record is too large": RECORD_HEAD.pack(ENTRY, 2**40, b"", b""),
        "its records end too soon": RECORD_HEAD.pack(ARTIFACT, 2**64 - 1, b"", b""),
        "it goes on after its last record": encode([Record(END, b"", b"", b"")]),
    }
    files = {words: file_of(content) for words, content in cases.items()}
    files["it cannot be decompressed"] = file_around(b"not zstd")
    w.must("kiln run --env PATH -- true")
    before = w.stored_files()
    for words, content in files.items():
        (w / "bad").write_bytes(content)
        assert f"bad: the archive is damaged: {words}" in refusal(w, "import bad")
    assert w.stored_files() == before and jobs.export() == {"entry_count": 1}


def test_an_entry_of_another_version_is_passed_over(w, jobs):
    output, entry, *_ = read_records(FIRST_VERSION)
    other = entry._replace(data=b"KILNFARM\x01" + entry.data[9:])
    jobs.archive.write_bytes(file_of(encode([output, other])))
    assert jobs.import_() == {"unreadable_count": 1}


def test_archives_go_neither_through_a_port_nor_through_the_gateway(w, farm):
    cache = farm.add("cache")
    gateway = farm.gateway()
    content = encode(read_records(FIRST_VERSION))
    for server, status in (cache, "PERMISSION_DENIED"), (gateway, "UNIMPLEMENTED"):
        with grpc.insecure_channel(server.address) as channel:
            stub = Stub(channel, "protos/kiln/cache/v1/archive.binpb")
            with fails_with(status):
                stub.Import(iter([stub.ImportRequest(version=1, data=content)]), timeout=TIMEOUT)
            with fails_with(status):
                list(stub.Export(stub.ExportRequest(version=1), timeout=TIMEOUT))
    assert cache.json("cache stats")["size_bytes"] == 0


def peak_bytes_of_client(w, *arguments):
    """GNU time is small, whereas a child of this process would start with all of its memory."""
    command = ["/usr/bin/time", "-f", "%M %e", "kiln", "cache", *arguments, "--json"]
    done = w.must(command, timeout=1800)
    kibibytes, seconds = done.stderr.split()
    print(f"{arguments[0]}: {seconds.decode()} s, {json.loads(done.stdout)}")
    return int(kibibytes) * 1024


@not_sanitized
def test_a_large_archive_takes_bounded_memory(w, jobs):
    """In the full run it has 10 GiB that cannot be compressed, in outputs of 1 GiB."""
    count, mebibytes = (10, 1024) if FULL else (1, 96)
    w.env["KILN_MAX_SIZE"] = "0"
    noise = random.Random(1).randbytes(16 * MEBIBYTE)
    with open(w / "noise", "wb") as file:
        file.writelines([noise] * (mebibytes // 16))

    def make(number):
        script = f"echo {number} >out; cat noise >>out"
        w.must(["kiln", "run", "--env", "PATH", "--", "sh", "-c", script], timeout=600)
        (w / "out").unlink()

    for number in range(count):
        make(number)
    w.kiln("down")
    peaks = {"idle daemon": peak_bytes(w.daemon_pid())}
    peaks["exporting client"] = peak_bytes_of_client(w, "export", jobs.archive)
    peaks["exporting daemon"] = peak_bytes(w.daemon_pid())
    assert jobs.archive.stat().st_size > count * mebibytes * MEBIBYTE
    jobs.new_machine()
    peaks["importing client"] = peak_bytes_of_client(w, "import", jobs.archive)
    peaks["importing daemon"] = peak_bytes(w.daemon_pid())
    print({name: f"{size / MEBIBYTE:.1f} MiB" for name, size in peaks.items()})
    # gRPC sizes its buffers by the speed that it sees, which leaves them a wide range.
    assert max(peaks.values()) < (256 if FULL else mebibytes) * MEBIBYTE
    make(count - 1)
    assert w.stats()["imported_hit_count"] == 1
