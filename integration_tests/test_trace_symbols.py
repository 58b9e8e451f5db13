"""kiln symbolize beside llvm-symbolizer, and the symbol service."""

import hashlib
import json
import os
import random
import re
import shutil

import pytest
from harness import FULL
from store_harness import fails_with
from trace_harness import Server

C = "-O2 -pthread shop.c till.c busy.o"
BUILDS = {
    "gcc-4": f"gcc -gdwarf-4 {C}",
    "gcc-5-zlib": f"gcc -gdwarf-5 -gz {C}",
    "gcc-gnu-zlib": f"gcc -g -gz=zlib-gnu -no-pie {C}",
    "gcc-4-split": f"gcc -gdwarf-4 -gsplit-dwarf {C}",
    "gcc-5-split": f"gcc -gdwarf-5 -gsplit-dwarf {C}",
    "gcc-lto": f"gcc -g -flto {C}",
    "gcc-cxx": "g++ -g -O2 -pthread shop.cc",
    "clang-4": "clang++ -gdwarf-4 -O1 -ffunction-sections -Wl,--gc-sections -fuse-ld=lld shop.cc",
    "clang-cxx": "clang++ -gdwarf-5 -O2 -pthread shop.cc",
    "clang-5-split": "clang -pthread split.o",
    "rust-legacy": "rustc -g -O shop.rs",
}
BUILDS |= {"rust-v0": "rustc -g -O -Csymbol-mangling-version=v0 shop.rs"} if FULL else {}


@pytest.fixture(autouse=True, scope="module")
def objects(t):
    t.build("busy.o", "gcc -g -O2 -Dmain=busy -Ddescend=dive -c busy.c")
    t.build("split.o", "clang -gdwarf-5 -gsplit-dwarf -O2 -c busy.c")


def addresses_of(t, name):
    """Up to 100,000 within functions."""
    symbols = re.findall(r"^(\w+) (\w+) [tTwW] ", t.w.must(f"nm -S {name}").stdout.decode(), re.M)
    every = sorted({int(at, 16) + i for at, size in symbols for i in range(int(size, 16))})
    return "".join(f"{address:#x}\n" for address in every[:: 1 + len(every) // 100000]).encode()


def symbolize(t, name, addresses, flags=""):
    return t.w.must(f"kiln symbolize --binary '{name}' {flags}", input=addresses).stdout.decode()


def frames_of(output):
    lines = (place.split("\n") for place in output.split("\n\n")[:-1])
    return [list(zip(place[::2], place[1::2])) for place in lines]


def forget_binaries(t):
    t.w.kiln("down")
    shutil.rmtree(t.w.kiln_dir, ignore_errors=True)


@pytest.mark.parametrize("name", BUILDS)
def test_frames_are_those_of_llvm_symbolizer(t, name):
    addresses = addresses_of(t, t.build(name, BUILDS[name]))
    output = t.w.must(f"llvm-symbolizer --no-demangle -e {name}", input=addresses).stdout.decode()
    theirs, ours = frames_of(output), frames_of(symbolize(t, name, addresses, "--mangled"))
    assert any(len(frames) > 1 for frames in ours)
    aliases = {}
    for at, symbol in re.findall(r"^(\w+) . (.*)", t.w.must(f"nm {name}").stdout.decode(), re.M):
        aliases[symbol] = at
    differences = []
    for address, a, b in zip(addresses.split(), ours, theirs, strict=True):
        # Of several symbols at one address, any will do. Where there are no lines, llvm-symbolizer
        # names the symbol table's file.
        a, b = ([*f[:-1], (aliases.get(f[-1][0], f[-1][0]), f[-1][1])] for f in (a, b))
        if a != b and not (a[0][1] == "??:0:0" and b[0][1].endswith(":0:0") and a[0][0] == b[0][0]):
            differences.append((address, a, b))
    assert len(differences) <= len(ours) // 1000, differences[:3]


@pytest.mark.parametrize(
    "name, steps, flags",
    [
        ("gcc-5-zlib", "objcopy --compress-debug-sections=zstd a", ""),
        (
            "gcc-4",
            "mkdir .debug; SPLIT .debug/a.debug; objcopy --add-gnu-debuglink=.debug/a.debug a",
            "",
        ),
        (
            "gcc-4",
            "mkdir -p d/.build-id/HEAD; SPLIT d/.build-id/HEAD/TAIL.debug",
            "--debug-dir DIR/d",
        ),
        ("gcc-4", "mv a b; objcopy --only-keep-debug b a", ""),
        ("gcc-cxx", "cp a b; dwz -m common a b", ""),
        ("clang-5-split", "llvm-dwp -e a -o a.dwp; mv ../split.dwo hidden", ""),
        ("gcc-4-split", "llvm-dwp -e a -o a.dwp; mkdir hidden; mv ../gcc-4-split*.dwo hidden", ""),
    ],
    ids=["zstd", "debuglink", "build-id", "debug-file", "dwz", "dwp-5", "dwp-4"],
)
def test_debug_info_is_found_wherever_it_was_put(t, request, name, steps, flags):
    addresses = addresses_of(t, t.build(name, BUILDS[name]))
    expected = symbolize(t, name, addresses)
    directory = t.w / request.node.callspec.id
    directory.mkdir()
    shutil.copy(t.w / name, directory / "a")
    id = re.search(r"Build ID: (\w+)", t.w.must(f"readelf -n {name}").stdout.decode())[1]
    steps = re.sub(r"SPLIT ([^;]*)", r"objcopy --only-keep-debug a \1; strip a", steps)
    t.w.must(["sh", "-ec", steps.replace("HEAD", id[:2]).replace("TAIL", id[2:])], cwd=directory)
    forget_binaries(t)
    flags = flags.replace("DIR", directory.name)
    assert symbolize(t, directory / "a", addresses, flags) == expected


@pytest.mark.parametrize(
    "name, symbol", [("gcc-cxx", "shop::attempt(int)"), ("rust-legacy", "shop::refuse")]
)
def test_names_are_demangled_and_json_has_the_same(t, name, symbol):
    listing = t.w.must(f"nm -C {t.build(name, BUILDS[name])}").stdout.decode()
    address = re.search(rf"^(\w+) . {re.escape(symbol)}$", listing, re.M)[1]
    (frames,) = frames_of(symbolize(t, name, b"", address))
    assert frames[-1][0] == symbol
    (location,) = json.loads(symbolize(t, name, b"", f"--json {address}"))["locations"]
    place = "{file}:{line}:{column}"
    assert [(f["function"], place.format(**f)) for f in location["frames"]] == frames
    assert location["address"] == int(address, 16)


def test_a_binary_is_uploaded_and_indexed_once_and_a_stripped_copy_takes_nothing_away(t):
    addresses = addresses_of(t, t.build("gcc-4", BUILDS["gcc-4"]))
    t.w.must("strip gcc-4 -o stripped")
    forget_binaries(t)
    assert "shop.c" not in symbolize(t, "stripped", addresses)
    expected = symbolize(t, "gcc-4", addresses)
    assert "shop.c" in expected
    t.w.kiln("down")
    assert symbolize(t, "gcc-4", addresses) == symbolize(t, "stripped", addresses) == expected
    stats = t.json("stats")
    assert (stats["uploaded_file_count"], stats["built_index_count"]) == (0, 0)
    assert stats["symbolized_address_count"] == 2 * addresses.count(b"\n")


def test_binaries_without_a_build_id_are_told_apart(t):
    for word in "one", "two":
        t.w.write("f.c", f"int {word}(void) {{ return 1; }}")
        t.w.must("gcc -g -shared -Wl,--build-id=none f.c -o f.so")
        assert symbolize(t, "f.so", addresses_of(t, "f.so")).startswith(f"{word}\n")


def test_input_may_be_ragged_or_come_a_line_at_a_time(t):
    first = addresses_of(t, t.build("gcc-4", BUILDS["gcc-4"])).split()[0]
    one = symbolize(t, "gcc-4", first)
    ragged = b"\xef\xbb\xbf" + first + b"\r\n\r\n  " + first[2:].upper() + b" \r\nffffffffffffffff"
    assert symbolize(t, "gcc-4", ragged) == one * 2 + "??\n??:0:0\n\n"
    process = t.w.start("kiln symbolize --binary gcc-4", stdin=-1, bufsize=0)
    process.stdin.write(first + b"\n")
    assert process.stdout.read(4096).decode() == one
    stdout, stderr = process.communicate(first + b"\nmain\n")
    assert (process.returncode, stdout.decode()) == (1, one)
    assert b'line 3: "main" is no address' in stderr


def test_a_damaged_binary_is_refused_and_the_service_goes_on(t):
    content = (t.w / t.build("gcc-4", BUILDS["gcc-4"])).read_bytes()
    sections = t.w.must("readelf -SW gcc-4").stdout.decode()
    at = int(re.search(r"\.debug_info +\w+ +\w+ (\w+)", sections)[1], 16)
    forget_binaries(t)
    damaged = content[: at + 4] + b"\xff" * 40 + content[at + 44 :]
    for bad, words in (content[:5000], "cut off"), (damaged, "byte 0 of .debug_info"):
        (t.w / "bad").write_bytes(bad)
        done = t.w.run("kiln symbolize --binary bad 0x1000")
        assert done.returncode == 1 and re.search(f"bad: .*{words}", done.stderr.decode())
    assert "shop.c" in symbolize(t, "gcc-4", addresses_of(t, "gcc-4"))


def test_any_client_can_upload_and_symbolize(t):
    content = (t.w / t.build("gcc-cxx", BUILDS["gcc-cxx"])).read_bytes()
    addresses = [int(word, 16) for word in addresses_of(t, "gcc-cxx").split()]
    sum = hashlib.sha256(content).hexdigest()
    server = Server(t.w)
    client, symbols = server.client, server.client.symbols

    def upload(data):
        request = symbols.UploadFileRequest(sha256=sum, size_bytes=len(data), data=data)
        symbols.UploadFile(iter([request]))

    try:
        with fails_with("INVALID_ARGUMENT", "not the one that was announced"):
            upload(content[:-1])
        assert client.call("FindMissingFiles", sha256=[sum]).sha256 == [sum]
        with fails_with("NOT_FOUND", "upload it"):
            client.call("AddBinary", sha256=[sum])
        upload(content)
        binary = client.call("AddBinary", sha256=[sum]).binary
        assert client.call("GetBinary", id=binary.build_id).binary == binary
        many = (addresses * 99)[:65536]
        locations = client.call("Symbolize", binary_id=binary.id, addresses=many).locations
        assert 1000 < len(locations) < len(many)
        assert [location.address for location in locations] == many[: len(locations)]
        table = client.call("Symbolize", binary_id=binary.id, addresses=many, as_table=True).table
        frames = [frame for location in locations for frame in location.frames]
        for frame, (function, file, *place) in zip(frames, zip(*[iter(table.frames)] * 4)):
            assert (frame.function, frame.file) == (table.strings[function], table.strings[file])
            assert [frame.line, frame.column] == place
        assert table.frame_counts[: len(locations)] == [len(each.frames) for each in locations]
        with fails_with("INVALID_ARGUMENT", "65536 addresses at most"):
            client.call("Symbolize", binary_id=binary.id, addresses=many + [1])
        with fails_with("INVALID_ARGUMENT", "no build id"):
            client.call("GetBinary", id="../runs")
    finally:
        server.stop()


def test_addresses_in_any_order_and_number_get_their_own_answers(t):
    addresses = addresses_of(t, t.build("gcc-cxx", BUILDS["gcc-cxx"])).split()
    answers = dict(zip(addresses, frames_of(symbolize(t, "gcc-cxx", b"\n".join(addresses)))))
    answers[b"ffffffffffffffff"] = [("??", "??:0:0")]
    for choices in addresses, list(answers):
        many = random.Random(1).choices(choices, k=20000)
        assert frames_of(symbolize(t, "gcc-cxx", b"\n".join(many))) == [answers[a] for a in many]


def test_the_padding_between_the_functions_of_a_unit_has_no_line(t):
    t.build("padded", f"gcc -g -flto -fno-inline {C}")
    symbols = re.findall(r"^(\w+) (\w+) t ", t.w.must("nm -S padded").stdout.decode(), re.M)
    ends = "".join(f"{int(at, 16) + int(size, 16):#x}\n" for at, size in symbols).encode()
    theirs = frames_of(t.w.must("llvm-symbolizer -e padded", input=ends).stdout.decode())
    assert [("??", "??:0:0")] in theirs
    assert frames_of(symbolize(t, "padded", ends)) == theirs


def test_bytes_of_a_name_that_are_no_utf_8_become_question_marks(t):
    names = {"first": b"caf\xe9_au_lait", "second": b"_Z4caf\xe9v", "third": "café".encode()}
    t.w.write("odd.c", "".join(f"int {name}(void) {{ return 1; }}" for name in names))
    t.w.must("gcc -shared odd.c -o odd.so")
    addresses = addresses_of(t, "odd.so")
    for old, new in names.items():
        t.w.must(["objcopy", "--redefine-sym", f"{old}={os.fsdecode(new)}", "odd.so"])
    t.w.must("objcopy -R .dynsym odd.so")
    found = {frames[0][0] for frames in frames_of(symbolize(t, "odd.so", addresses))}
    assert found >= {"caf?_au_lait", "caf?()", "café"}
