"""A miss names its true cause, and advice that is followed gives a hit."""

import hashlib

import pytest
from build_harness import build, use_rust
from checkout_harness import FIRST, SECOND, enter
from harness import PATIENT_REMOTE, Workspace
from store_harness import Proxy, digest

REMAP = {"KILN_REMAP": "1"}
ORIGIN = "CMAKE_BUILD_RPATH_USE_ORIGIN"
MAIN = {"m.c": "int main(void) { return 0; }"}


def last_cause(w):
    return w.why()["misses"][0]["cause"]["text"]


@pytest.fixture
def pair(w, other, store):
    """Two machines with one store."""
    for machine in (w, other):
        machine.env |= PATIENT_REMOTE | {"KILN_REMOTE": store.url}
    return w, other


@pytest.fixture(params=["checkouts", "machines"])
def twice(request, w):
    """Runs a command in two places. Returns why the second missed, or None after a hit."""
    machines = request.getfixturevalue("pair") if request.param == "machines" else (w, w)

    def run(command, files, env=None):
        # Each round has checkouts of its own, so that no hit comes from the same one.
        names = [f"{'remapped' if env else 'plain'}/{name}" for name in (FIRST, SECOND)]
        for machine, name in zip(machines, names):
            places = {"ROOT": str(machine.root / name), "FIRST": str(w.root / names[0])}

            def fill(text):
                return text.replace("ROOT", places["ROOT"]).replace("FIRST", places["FIRST"])

            enter(machine, name, {path: fill(text) for path, text in files.items()})
            machine.env["PATH"] = w.env["PATH"]
            machine.zero()
            words = ["kiln-cc", *map(fill, command.split())]
            machine.must(words, env=env, input=None if files else b"int x;")
            machine.kiln("cache flush")
        return None if machine.counts() == {"hit": 1} else last_cause(machine)

    return run


@pytest.fixture
def other(root, bin_dir):
    """Its path is plain, since one that tools escape is a cause of its own."""
    (root / "elsewhere").mkdir()
    workspace = Workspace(root / "elsewhere", bin_dir)
    yield workspace
    workspace.discard()


# --- Near matches in the shared store.

HAS_IT = "the shared store has it, but "


def compile_in(machine, command, files=MAIN, env=None):
    enter(machine, "project", files)
    machine.must(f"kiln-cc {command.replace('ROOT', str(machine.dir))}", env=env)
    machine.kiln("cache flush")


@pytest.mark.parametrize(
    "command, files, env, difference",
    [
        ("gcc -O2 -IROOT/a -c m.c", MAIN, {}, "a flag differs: -O2 in place of -O1"),
        ("gcc -O1 -IROOT/b -c m.c", MAIN, {}, "a flag differs: -I<root>/b in place of -I<root>/a"),
        ("gcc -O1 -IROOT/a -c m.c", MAIN, {"CPATH": "/opt"}, "the variable CPATH differs"),
        ("gcc -O1 -IROOT/a -c m.c", MAIN, REMAP, "the variable KILN_REMAP differs"),
        (
            "clang -O1 -IROOT/a -c m.c",
            MAIN,
            {},
            "the compiler changed: /usr/bin/clang in place of /usr/bin/gcc",
        ),
        ("gcc -O1 -IROOT/a -c m.c", {"m.c": "int x;"}, {}, "for another version of ROOT/m.c"),
    ],
)
def test_a_near_match_is_named(pair, command, files, env, difference):
    first, second = pair
    compile_in(first, "gcc -O1 -IROOT/a -c m.c")
    compile_in(first, "gcc -Os -g -fPIC -Wall -c m.c")
    compile_in(second, command, files, env)
    assert last_cause(second) == HAS_IT + difference.replace("ROOT", str(second.dir))


def test_another_projects_source_is_no_near_match(pair):
    first, second = pair
    compile_in(first, "gcc -O1 -Wall -c m.c")
    compile_in(second, "gcc -O2 -fPIC -c m.c", {"m.c": "int x;"})
    assert last_cause(second) == "first seen"


def stored_records(store):
    blobs = (path.read_bytes() for path in store.dir.glob("store/v1/objects/cas/*/*"))
    return [blob for blob in blobs if b"KILNCMDS" in blob]


def test_no_secret_goes_to_the_store(pair, store):
    first, second = pair
    env = {"DEPLOY_TOKEN": "second-hidden-value"}
    compile_in(first, "gcc -DAPI_KEY=first-hidden-value -DX=second-hidden-value -c m.c", env=env)
    (record,) = stored_records(store)
    assert b"-DAPI_KEY=***\0" in record and b"hidden-value" not in record
    compile_in(second, "gcc -c m.c")
    assert last_cause(second) == HAS_IT + "a flag differs: -DAPI_KEY=*** -DX=*** was removed"


def test_a_long_value_of_any_macro_stays_off_the_store(pair, store):
    first, second = pair
    rest = "-D DSN=hidden-value --define-macro=K=hidden-value -c m.c"
    compile_in(first, f"gcc -DLEVEL=1 -DWIFI=hidden-value {rest}")
    (record,) = stored_records(store)
    assert b"-DLEVEL=1\0" in record and b"hidden-value" not in record
    compile_in(second, f"gcc -DLEVEL=1 -DWIFI=another-value {rest}")
    assert "-DWIFI=***" in last_cause(second)


def test_versions_of_a_probe_push_no_command_out(pair):
    first, second = pair
    compile_in(first, "gcc -O1 -c m.c")
    for number in range(10):
        first.write("m.c", f"int x{number};")
        first.must("kiln-cc gcc -g -w -fPIC -c m.c")
    first.kiln("cache flush")
    compile_in(second, "gcc -O2 -c m.c")
    assert last_cause(second) == HAS_IT + "a flag differs: -O2 in place of -O1"


def put_record(store, version, items):
    key = hashlib.sha256(b"<root>/m.c")
    client = store.client
    command = client.re.Command(arguments=["kiln-commands", "1", key.hexdigest()])
    action = client.put(
        client.re.Action(command_digest=client.put(command), input_root_digest=digest(b""))
    )
    client.put_result(action, b"KILNCMDS" + bytes([version]) + key.digest() + items)


def sized(data):
    return bytes([len(data)]) + data


def test_a_record_is_not_trusted(w, store):
    w.env |= PATIENT_REMOTE | {"KILN_REMOTE": store.url, "KILN_REMOTE_READ_ONLY": "1"}
    source = bytes.fromhex(digest(f"{MAIN['m.c']}\n".encode())["hash"])
    words = [b"/usr/bin/gcc", b"<root>", b"<root>", b"gcc", b"-c", b"m.c", b"-D\x1b[2J\xc2\x9b"]
    item = sized(source + b"".join(sized(word + b"\0") for word in words))
    for version, items, cause in [
        (1, item, HAS_IT + "a flag differs: -D?[2J?? was removed"),
        (2, item, "first seen"),
        (1, item[:-5], "first seen"),
        (1, sized(source + b"\xff" * 20), "first seen"),
        (1, item + bytes(1 << 20), "first seen"),
    ]:
        put_record(store, version, items)
        w.kiln("cache clear")
        compile_in(w, "gcc -c m.c")
        assert last_cause(w) == cause


def test_a_miss_does_not_wait_for_its_explanation(pair, store):
    first, second = pair
    compile_in(first, "gcc -O1 -c m.c")
    proxy = Proxy(store.port)

    def stall_at_record(data):
        if b"KILNCMDS" in data:
            proxy.flowing.clear()
        return data

    proxy.edit_answer = stall_at_record
    second.env["KILN_REMOTE"] = f"grpc://127.0.0.1:{proxy.port}"
    enter(second, "project", MAIN)
    second.must("kiln-cc gcc -O2 -c m.c")
    # Had the compile waited, the question would have timed out.
    proxy.edit_answer = bytes
    proxy.flowing.set()
    assert last_cause(second) == HAS_IT + "a flag differs: -O2 in place of -O1"
    second.kiln("down")
    proxy.close()


# --- Advice.

FILE = {"m.c": "const char *f = __FILE__;"}
PRAGMA = '#pragma GCC optimize("O2")\nint f(void) { return sizeof(__FILE__); }'


@pytest.mark.parametrize(
    "command, files",
    [
        ("gcc -g -c m.c", MAIN),
        ("clang -g -c m.c", MAIN),
        ("gcc -g m.c -o m", MAIN),
        ("gcc -g -fdebug-prefix-map=ROOT=. -c ROOT/m.c", FILE),
        ("gcc -S ROOT/m.c", MAIN),
        ("gcc -c ROOT/m.c", {"m.c": "int size = sizeof(__FILE__);"}),
        ("gcc -O2 -c ROOT/m.c", {"m.c": "int f(void) { return __builtin_FILE()[1]; }"}),
        ("gcc -c ROOT/m.c", {"m.c": PRAGMA}),
        ("rustc --crate-type=lib -g ROOT/m.rs", {"m.rs": "pub fn f() {}"}),
    ],
)
def test_following_the_advice_to_remap_gives_a_hit(w, twice, command, files):
    use_rust(w)
    assert twice(command, files).endswith("; KILN_REMAP=1 hides it")
    assert twice(command, files, REMAP) is None


INCLUDER = {"m.c": '#include "p.h"\nconst char *p = P;'}
# Only an expansion shows what these do with the path.
ALTERNATE_MACROS = 'asm(".altmacro\\n.macro m\\n.endm\\n.noaltmacro");'
NAMED_LAMBDA = (
    "template <class T> int f(T) { return sizeof __PRETTY_FUNCTION__; } int n = f([] {});"
)


@pytest.mark.parametrize(
    "command, files, words",
    [
        ("gcc -g m.c -o m -Wl,-rpath,ROOT/lib", MAIN, "as an rpath"),
        ('gcc -g -c m.c -DP="ROOT"', {"m.c": "const char *p = P;"}, "a flag can put"),
        ("gcc -g -c m.c", INCLUDER | {"p.h": '#define P "ROOT"'}, "p.h changed"),
        ("gcc -g -c m.c", INCLUDER | {"p.h": '#define P "FIRST"'}, "p.h names a checkout"),
        ("gcc -g -flto -c m.c", MAIN, "format hides it"),
        ("clang -g -flto -c m.c", MAIN, "format hides it"),
        ("gcc -g -xc -c - -o m.o", {}, "would end up in the output"),
        ("gcc -g -c ROOT/m.c", {"m.c": ALTERNATE_MACROS}, "would end up in the output"),
        ("clang++ -g -c ROOT/m.cc", {"m.cc": NAMED_LAMBDA}, "would end up in the output"),
    ],
)
def test_no_advice_to_remap_where_it_would_not_help(twice, command, files, words):
    plain, remapped = twice(command, files), twice(command, files, REMAP)
    assert words in plain and remapped
    assert "KILN_REMAP" not in plain + remapped and ORIGIN not in plain + remapped


def test_no_advice_to_remap_behind_another_cache(w):
    for name in (FIRST, SECOND):
        enter(w, name, MAIN)
        w.script("distcc", '"$@"', "exit")
        w.must("./distcc kiln-cc gcc -g -c m.c")
    assert last_cause(w).endswith("its path would end up in the output")


def test_no_advice_to_remap_a_temporary_name(w):
    enter(w, FIRST, MAIN)
    for name in ("cmTC_4f2a1", "cmTC_9b3c7"):
        w.must(f"kiln-cc gcc -g -gsplit-dwarf -c m.c -o {name}.o")
    assert w.counts() == {"miss": 2} and "KILN_REMAP" not in last_cause(w)


LIBRARY = MAIN | {
    "l.c": "int l;",
    "CMakeLists.txt": [
        "cmake_minimum_required(VERSION 3.14)",
        "project(p C)",
        "add_library(l SHARED l.c)",
        "add_library(main OBJECT m.c)",
        # Enough links for the advice to be worth telling.
        "foreach(n RANGE 15)",
        "add_executable(m${n} $<TARGET_OBJECTS:main>)",
        "target_link_libraries(m${n} l)",
        "endforeach()",
    ],
}


def cmake_in_two(w, flags):
    for name in (FIRST, SECOND):
        enter(w, name, LIBRARY)
        w.must(f"cmake -GNinja -B out {flags.replace('ROOT', str(w.dir))}")
        report = build(w, "ninja -j1 -C out")
    return report


def test_following_the_advice_on_cmakes_rpath_gives_a_hit(w):
    advice = cmake_in_two(w, "").advice
    assert f"-D{ORIGIN}=ON" in advice["rpath_misses"]["change"] and "path_misses" not in advice
    assert last_cause(w).endswith(f"as an rpath; {ORIGIN}=ON makes it relative")
    followed = cmake_in_two(w, f"-D{ORIGIN}=ON")
    assert set(followed.outcomes.values()) == {"HIT"} and "rpath_misses" not in followed.advice


def test_no_advice_on_an_rpath_from_the_users_flags(w):
    report = cmake_in_two(w, "-DCMAKE_EXE_LINKER_FLAGS=-Wl,-rpath,ROOT/out/plugins")
    assert last_cause(w).endswith("as an rpath") and "rpath_misses" not in report.advice
