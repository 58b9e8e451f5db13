"""Compiles and steps inside a step, the rules of kiln.yaml, and steps in the shared store."""

import os
import random
import shutil

import pytest
from build_harness import build
from harness import FULL, PATIENT_REMOTE, not_sanitized
from step_harness import assert_same

# A step's filter knows the launcher by its address, which only the static one has.
with_nesting = not_sanitized

COMPILE = "gcc -c a.c && gcc -c m.c && gcc a.o m.o -o m && rm a.o m.o && ./m"


def write_program(w, value=1):
    w.write("v.h", f"#define V {value}")
    w.write("a.c", '#include "v.h"', "int v = V;")
    w.write(
        "m.c", "int printf(const char *, ...);", 'extern int v; int main() { printf("%d", v); }'
    )


@pytest.mark.parametrize("flags", ["", "--env PATH"])
@with_nesting
def test_the_compiles_in_a_step_hit_and_their_inputs_are_its_own(w, steps, flags):
    write_program(w)
    assert steps.run(COMPILE, flags) == {"miss": 4}
    assert steps.run(COMPILE, flags) == {"hit": 1}
    # This step has all its inputs from hits.
    again = f"{COMPILE}; true"
    assert steps.run(again, flags) == {"hit": 3, "miss": 1}
    w.write("v.h", "#define V 2")
    assert steps.run(again, flags) == {"hit": 1, "miss": 3} and steps.stdout == b"2"
    w.write("v.h", "#define V 1")
    assert steps.run(again, flags, keeps=True) == {"hit": 1}
    assert steps.run(again, flags) == {"hit": 1}


@pytest.mark.parametrize(
    "script",
    [
        "kiln-cc gcc -E -P a.c",
        "env -i /usr/bin/gcc -E -P a.c",
        "cat a.c | gcc -E -P -",
        "gcc -c a.c -Werror=overflow -DV=1e99 -Werror 2>&1; true",
        "gcc -E -P a.c -o /dev/stdout",
        "gcc -c a.c && ar rcs old.a a.o",
        "kiln run -- sh -c 'gcc -c a.c; echo more >>log'",
    ],
)
@with_nesting
def test_a_step_follows_each_sort_of_command_inside_it(w, steps, script):
    write_program(w)
    w.write("log", "first")
    w.must("ar rcs old.a log")
    for value in (1, 2):
        w.write("v.h", f"#define V {value}")
        assert "miss" in steps.run(script), steps.cause
        assert steps.run(script) == {"hit": 1}, steps.cause


@with_nesting
def test_a_program_that_a_nested_compile_looked_for_is_an_input(w, steps):
    write_program(w)
    w.env["PATH"] = f"{w.dir}/bin:{w.env['PATH']}"
    (w / "bin").mkdir()
    w.must("kiln-cc gcc -c a.c")
    w.zero()
    assert steps.run("gcc -c a.c") == {"hit": 1, "miss": 1}
    w.script("bin/as", "echo own", 'exec /usr/bin/as "$@"')
    steps.run("gcc -c a.c")
    assert steps.stdout == b"own\n"


def test_nested_tools_see_no_variable_of_kilns(w):
    w.script("bin/gcc", "env | cut -d= -f1 | sort | xargs", 'exec /usr/bin/gcc "$@"')
    w.write("m.c")
    command = ["kiln", "run", "--env", "PATH", "--", "sh", "-c", "kiln-cc bin/gcc -c m.c"]
    assert build(w, command, env={"KILN_MAX_SIZE": "1G"}).stdout == b"PATH PWD\n"


def test_tools_under_a_cleared_environment_see_none_either(w):
    w.script("bin/gcc", "env | grep -c KILN_", 'exec /usr/bin/gcc "$@"')
    w.write("m.c")
    assert build(w, "env -i bin/gcc -c m.c", env={"KILN_MAX_SIZE": "1G"}).stdout == b"0\n"


@with_nesting
def test_a_step_that_uses_the_network_spoils_the_one_around_it(steps):
    inner = "kiln run -- python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"\")'"
    bare = steps.w.must(["kiln", "run", "--", "sh", "-c", inner])
    assert bare.stderr == b"" and steps.w.counts() == {"socket": 2}


# --- kiln.yaml.


@with_nesting
def test_the_rules_of_a_project(w):
    write_program(w)
    w.script("configure", "echo $CC$HIDDEN >config", "./generate")
    w.script("generate", "cat template >v.h", "$CC -c a.c")
    w.write("template", "#define V 1")
    rules = ['  - command: "*/configure *"', "    env: [CC, PATH]", '  - command: "./generate"']
    w.write("kiln.yaml", "steps:", *rules)

    def outcomes(hidden):
        w.must("rm -f v.h a.o config")
        report = build(w, "sh -c './configure --flag'", env={"CC": "gcc", "HIDDEN": hidden})
        assert (w / "config").read_text() == "gcc\n" and (w / "a.o").exists()
        rows = [row for row in report["commands"] if row["outcome"] != "OUTCOME_UNSPECIFIED"]
        return {row["tool"]: row["outcome"].removeprefix("OUTCOME_") for row in rows}

    assert outcomes("1") == {"configure": "MISS", "generate": "MISS", "gcc": "MISS"}
    assert outcomes("2") == {"configure": "HIT"}
    w.script("configure", "echo $CC$HIDDEN >config", "./generate # edited")
    assert outcomes("3") == {"configure": "MISS", "generate": "HIT"}


def test_a_step_that_runs_unobserved_still_has_its_compiles_cached(w):
    write_program(w)
    w.must("kiln-cc gcc -c a.c")
    w.script("make-it", "gcc -c a.c")
    w.write("kiln.yaml", "steps:", '  - command: "./make-it"')
    w.zero()
    build(w, "./make-it", env={"KILN_READ_ONLY": "1"})
    assert w.counts() == {"hit": 1, "read_only": 1}


# --- The shared store.


@pytest.fixture
def elsewhere(w, store):
    """Makes the workspace a new machine, with the same paths and nothing cached."""
    w.env |= PATIENT_REMOTE | {"KILN_REMOTE": store.url}

    def move():
        w.kiln("down")
        shutil.rmtree(w.kiln_dir)

    return move


def test_a_step_with_a_list_is_shared(w, steps, elsewhere):
    w.write("in", "text")
    w.write("old")
    script = "mkdir out; cat in >out/a; ln -s a out/b; rm old; ls . out"
    steps.check(script, "miss", flags="--env PATH", env={"USER": "one"})
    elsewhere()
    steps.check(script, "hit", flags="--env PATH", env={"USER": "two"})
    elsewhere()
    w.write("in", "more")
    steps.check(script, "miss", flags="--env PATH")


@pytest.mark.parametrize(
    "script, flags",
    [
        ("echo >o", ""),
        ("echo >../o", "--env PATH"),
        ("echo >up/o", "--env PATH"),
        ("mkdir -p sub/.git; echo >sub/.git/config", "--env PATH"),
        ("echo >o; chmod u+s o", "--env PATH"),
    ],
)
def test_other_steps_stay_on_their_machine(w, steps, elsewhere, store, script, flags):
    w.link("up", "..")
    steps.cached(script, flags=flags)
    elsewhere()
    assert store.stats()["action_write_count"] == 0


def test_a_shared_entry_writes_elsewhere_only_where_this_project_says(w, elsewhere):
    w.script("sub/generate", "echo made >../out/o")
    (w / "out").mkdir()

    def run(*outputs):
        w.write("kiln.yaml", "steps:", '  - command: "./generate"', "    env: []", *outputs)
        w.must("kiln build --quiet -- ./generate", cwd=w / "sub")
        assert (w / "out/o").read_text() == "made\n"
        (w / "out/o").unlink()
        counts = w.counts()
        elsewhere()
        return counts

    assert run("    outputs: [out]") == {"miss": 1}
    assert run("    outputs: [out]") == {"hit": 1}
    assert run() == {"miss": 1}


# --- At random.

SCRIPTS = {
    "top": "./gen a; ./gen b; ./compile; cat notes/* >all 2>/dev/null; ./m",
    "gen": 'if [ -e extra-$1 ]; then n=9; else n=$(cat $1.in); fi; echo "#define V$1 $n" >$1.h',
    "compile": "./count; gcc -Iinclude -c m.c; gcc m.o -o m",
    "count": "rm -rf n; mkdir n; for f in notes/*; do echo $f >>n/list; done; echo >>log",
}
EDITS = [
    "echo {n} >a.in",
    "echo {n} >b.in",
    "touch extra-a",
    "rm -f extra-a",
    "echo {n} >notes/{n}",
    "rm -f notes/{n}",
    "echo '#define W {n}' >include/w.h",
    "echo '#define W 7' >w.h",
    "rm -f w.h",
    "rm -rf m m.o a.h n all",
    "rm -f log",
    "chmod 755 all; true",
    "true",
]


@pytest.mark.parametrize("seed", range(8 if FULL else 1))
@with_nesting
def test_random_edits_to_the_inputs_of_nested_steps(w, steps, seed):
    chance = random.Random(seed)
    for name, script in SCRIPTS.items():
        w.script(name, script)
    w.write("kiln.yaml", "steps:", *(f'  - command: "./{name} *"' for name in SCRIPTS))
    includes = [f'#include "{name}.h"' for name in "abw"]
    w.write("m.c", *includes, "#include <stdio.h>", 'int main() { printf("%d %d %d", Va, Vb, W); }')
    w.must(
        ["sh", "-c", "mkdir notes include; echo 0 | tee a.in b.in; echo '#define W 0' >include/w.h"]
    )
    for _ in range(60 if FULL else 14):
        edit = chance.choice(EDITS).format(n=chance.randrange(2))
        print(edit)
        w.run(["sh", "-c", edit])
        bare = steps.outcome(["./top"])
        for keeps in (False, chance.random() < 0.7):
            through = steps.outcome(["kiln", "build", "--quiet", "--", "./top"], keeps)
            assert_same(through, bare)
    counts = w.counts()
    assert counts.keys() == {"hit", "miss"} and counts["hit"] > counts["miss"] / 2


@pytest.mark.parametrize("edit", ["strip m.o", "objcopy -R .comment m.o"])
@with_nesting
def test_a_tool_may_edit_what_the_step_has_made(w, steps, edit):
    w.write("m.c", "int a;")
    script = f"gcc -c m.c; {edit}; cp m.o n.o; strip n.o"
    assert "output_changed" not in steps.run(script)
    assert steps.run(script) == {"hit": 1}


@pytest.mark.parametrize("source", [["__TIMESTAMP__"], ['#include "a.h"', '#include "b.h"']])
@with_nesting
def test_the_times_that_a_compiler_goes_by_count_for_the_step(w, steps, source):
    for name in ("a.h", "b.h"):
        os.utime(w.write(name, "#pragma once", "int a;"), (1000, 1000))
    os.utime(w.write("m.c", *source), (1000, 1000))
    steps.run("gcc -E -P m.c")
    before = steps.stdout
    w.must("touch -d @2000 m.c b.h")
    steps.run("gcc -E -P m.c")
    assert steps.stdout != before
