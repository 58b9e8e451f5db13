"""What a run can learn with no path: variables, the clock, chance, the host, and what stat says.

Each of those is an input, or the run is uncached, whatever the program that asks is called.
"""

import functools
import os
import resource
import shutil
import time

import pytest
from harness import NOBODY, PRELOAD, SANITIZED, needs_root
from machine import require

SHELLS = ["/bin/sh", "/bin/bash"]
HEADERS = "dirent fcntl stdio stdlib string sys/random sys/stat sys/sysinfo time unistd".split()
COMPILE = "./cc -c m.c"


@pytest.fixture(autouse=True)
def source(w):
    w.write("m.c", "const char v[] = V;")


def script(w, *lines, shell="/bin/bash"):
    """A wrapper that compiles $v into the object."""
    w.script("cc", *lines, 'exec gcc -DV="\\"$v\\"" "$@"', shell=shell)


def program(w, statements, name="cc", tool="gcc", flag='-DV=\\"%ld\\"', build=""):
    """A compiled wrapper that gives its tool a flag with the number v."""
    w.write(
        "wrapper.c",
        "#define _GNU_SOURCE",
        *(f"#include <{header}.h>" for header in HEADERS),
        "int main(int n, char **argv, char **envp) {",
        f"  long v = 0; char flag[99], *all[n + 2]; {statements};",
        f'  sprintf(flag, "{flag}", v); memcpy(all, argv, n * sizeof(*all));',
        f'  all[0] = "{shutil.which(tool, path="/usr/bin")}"; all[n] = flag; all[n + 1] = 0;',
        "  return execv(*all, all);",
        "}",
    )
    (w / name).parent.mkdir(exist_ok=True)
    w.must(f"gcc -w {build} wrapper.c -o {name}")


def outputs(w, command, changes, name="m.o"):
    """Each change costs a miss. Gives how many different outputs there were."""
    found = set()
    for change in changes:
        found.add(w.cached(command, **(change() or {})).files[name])
    return len(found)


def settings(name, *values):
    return [lambda value=value: {"env": {name: value}} for value in values]


def mtimes(w, name, *seconds):
    return [lambda second=second: os.utime(w / name, (second, second)) for second in seconds]


# --- Variables


def test_a_variable_counts_if_the_compiler_reads_it(w):
    w.link("clang-cl", os.path.realpath("/usr/bin/clang"))
    command = "./clang-cl -Brepro -c -Fom.o m.c"
    assert outputs(w, command, settings("CL", r"-DV=\"1\"", r"-DV=\"2\"")) == 2
    w.write("n.c", "int n;")
    w.cached("gcc -c n.c")
    w.check("gcc -c n.c", "hit", env={"CL": "1", "LLVM_HOME": "/x", "GCC_VERSION": "1"})
    assert "n.dep" in w.same_as_bare("gcc -c n.c", env={"DEPENDENCIES_OUTPUT": "n.dep"}).files


def test_a_parallel_lto_link_depends_on_no_other_variable(w):
    w.write("a.c", "int b(void); int main(void) { return b(); }")
    w.write("b.c", "__attribute__((noinline)) int b(void) { return 0; }")
    for outcome in ("miss", "hit"):
        command = "gcc -flto=2 -flto-partition=max -frandom-seed=1 a.c b.c"
        w.check(command, outcome, env={"OLDPWD": outcome})


def test_fortran_through_gcc(w):
    w.write("f.f90", "subroutine f", "end")
    assert w.cached("gcc -c f.f90").status == 0


def test_a_variable_counts_if_the_linker_reads_it(w):
    w.must('gcc -DV=\\"\\" -c m.c')
    changes = settings("LDEMULATION", "elf_x86_64") + settings("GNUTARGET", "elf64-x86-64")
    outputs(w, "ld -r m.o -o all.o", changes, "all.o")
    w.check("ld -r m.o -o all.o", "hit", env={"GNUTARGET": "elf64-x86-64", "JOB": "1"})


@pytest.mark.parametrize(
    "statements, build",
    [
        ('v = atol(getenv("KNOB"))', ""),
        ('for (; *envp; envp++) sscanf(*envp, "KNOB=%ld", &v)', ""),
        ('v = atol(getenv("KNOB"))', "-static"),
    ],
    ids=["getenv", "walk", "static"],
)
@pytest.mark.parametrize("name, flag", [("ld", "--defsym=v=%ld"), ("as", "--defsym=w=%ld")])
def test_a_wrapper_under_a_tools_name_may_read_any_variable(w, statements, build, name, flag):
    program(w, statements, f"bin/{name}", name, flag, build)
    command = 'gcc -Bbin -DV=\\"\\" -r m.c -o m.o'
    assert outputs(w, command, settings("KNOB", "1", "2")) == 2


@pytest.mark.parametrize("name", ["MAKELEVEL", "MAKEFLAGS", "SHLVL", "OLDPWD", "KILN_ROOT"])
def test_a_script_may_read_what_make_and_shells_set(w, name):
    script(w, f"v=${name}", shell="/bin/sh")
    assert outputs(w, COMPILE, settings(name, "/usr", "/etc")) == 2


@pytest.mark.parametrize("name", ["KILN_DISABLE", "KILN_BUILD_TYPE", "KILN_HEAP_INTERVAL"])
def test_a_script_may_read_kilns_variables(w, name):
    script(w, f"v=${name}")
    assert outputs(w, COMPILE, settings(name, "0", "off")) == 2


def test_no_entry_can_depend_on_the_launchers_switches(w):
    script(w, "v=$KILN_RECOMPUTE$KILN_READ_ONLY")
    w.effect(f"kiln-cc {COMPILE}", env={"KILN_RECOMPUTE": "1", "KILN_READ_ONLY": "0"})
    w.zero()
    w.check(COMPILE, "hit")


def test_the_address_of_the_jobserver_is_no_input(w):
    script(w)
    for outcome in ("miss", "hit"):
        w.check(COMPILE, outcome, env={"MAKEFLAGS": f"-j2 --jobserver-auth=fifo:/{outcome} -k"})


# --- The clock and chance


@pytest.mark.parametrize(
    "line, reason",
    [
        (": $EPOCHREALTIME", "time_macros"),
        (": $EPOCHSECONDS", "time_macros"),
        ("x=$(echo $SECONDS)", "time_macros"),
        ("bash -c ': $EPOCHSECONDS'", "time_macros"),
        (": $SRANDOM", "time_macros"),
        ("perl -e '$_ = time'", "special_file"),
        ("awk 'BEGIN { srand() }'", "time_macros"),
        ("shuf -i 1-9 >/dev/null", "time_macros"),
        (": >new; stat -c %Y new >/dev/null; rm new", "time_macros"),
        ("stat -c %X m.c >/dev/null", "time_macros"),
        ("stat -f . >/dev/null", "time_macros"),
        ("[ -N m.c ]", "time_macros"),
        ("[[ -e m.c && ! -N m.c ]]", "time_macros"),
        ("how='-N'; test $how m.c", "time_macros"),
        ("n=n; test -${n^^} m.c", "time_macros"),
        (r"eval $'[[ \x2d\x4e m.c ]]'", "time_macros"),
        ("n=N; /usr/bin/test -$n m.c", "time_macros"),
        ('n=N; bash -c "[ ! -$n m.c ]"', "time_macros"),
        ("[ -N /proc/self/fd/3 ] 3<m.c", "special_file"),
        ("[ /proc/self/fd/3 -nt cc ] 3<m.c", "special_file"),
        ("flock -n 9 9<m.c", "side_effect"),
        ("od -N8 /dev/urandom >/dev/null", "special_file"),
        ("read -n1 </dev/random", "special_file"),
        ("grep Mem /proc/meminfo >/dev/null", "special_file"),
        ("cat /proc/mounts >/dev/null", "special_file"),
    ],
)
def test_a_script_that_reads_what_changes_by_itself(w, line, reason):
    script(w, line)
    w.check(COMPILE, reason)


@pytest.mark.parametrize("build", ["", "-static"])
@pytest.mark.parametrize(
    "statements",
    ["time(0)", "struct timespec t; clock_gettime(1, &t)", "long x; getrandom(&x, 8, 0)"],
)
def test_a_wrapper_under_a_tools_name_reads_the_clock(w, statements, build):
    program(w, statements, build=build)
    w.check(COMPILE, "time_macros")


def test_a_wrapper_on_an_old_glibc_keeps_its_vdso_and_is_uncached(w):
    shutil.copy(os.path.realpath("/lib64/ld-linux-x86-64.so.2"), w / "ld-2.17.so")
    w.link("ld-linux-x86-64.so.2", "ld-2.17.so")
    statements = "long getauxval(long); v = getauxval(33) != 0"
    program(w, statements, build=f"-Wl,-I,{w.dir}/ld-linux-x86-64.so.2")
    w.check(COMPILE, "opaque_call")


@pytest.mark.parametrize("how", ["plugin", "preloaded"])
def test_a_plugin_may_read_any_variable_but_not_the_clock(w, how):
    command, env = 'gcc -DV=\\"\\" -c m.c', {"ASAN_OPTIONS": "verify_asan_link_order=0"}
    if how == "plugin":
        command = command.replace("gcc", "clang -Xclang -load -Xclang ./p.so")
    else:
        env["LD_PRELOAD"] = str(w / "p.so")
    w.write("p.c", "int f(void) { return CALL; }")
    w.must("gcc -w -shared -fPIC -DCALL=0 p.c -o p.so")
    for value in "12":
        w.cached(command, env=env | {"KNOB": value})
    w.must("gcc -w -shared -fPIC -DCALL=time(0) p.c -o p.so")
    w.check(command, "time_macros", env=env)


@pytest.mark.parametrize(
    "command, reason",
    [
        ("clang --target=x86_64-pc-windows-msvc -c n.c", "time_macros"),
        ("gcc -shared -Wl,--build-id=uuid @arguments", "time_macros"),
        ("gcc -shared -Wl,-build-id=uuid n.c", "time_macros"),
        ("gcc -Wa,--statistics -c n.c", "self_profile"),
    ],
)
def test_a_tool_puts_the_time_or_chance_into_its_output(w, command, reason):
    w.write("n.c", "int n;")
    w.write("arguments", "n.c")
    w.must(f"kiln-cc {command}")
    assert w.counts() == {reason: 1}


def test_a_mach_o_link_records_the_mtimes_of_its_objects(w):
    w.write("n.c", "int n;")
    w.must("clang --target=x86_64-apple-macos11 -g -c n.c")
    link = "clang --target=x86_64-apple-macos11 -fuse-ld=lld -nostdlib -shared n.o -o n.dylib"
    assert outputs(w, link, mtimes(w, "n.o", 1000, 2000), "n.dylib") == 2


def test_a_script_tells_the_time_by_a_file_that_it_makes(w):
    script(w, "t=$(mktemp); [ $t -nt licence ] && v=expired; rm $t")
    w.write("licence")
    assert outputs(w, COMPILE, mtimes(w, "licence", time.time() + 9999, 1000)) == 2


def test_gcc_notes_the_time_in_a_module(w):
    w.write("a.cc", "export module A;", "export int n;")
    command = "g++ -std=c++20 -fmodules-ts -c a.cc"
    w.effect(f"kiln-cc {command}")
    assert w.counts() == {"time_macros": 1}
    w.zero()
    for epoch, text in ("60", b"00:01:00"), ("120", b"00:02:00"):
        for outcome in ("miss", "hit"):
            files = w.effect(f"kiln-cc {command}", env={"SOURCE_DATE_EPOCH": epoch}).files
            assert text in files["gcm.cache/A.gcm"][2] and w.counts() == {outcome: 1}
            w.zero()


def test_the_time_zone_counts_under_a_fixed_epoch(w):
    """Some zones count leap seconds."""
    w.write("n.c", "#define P(a, b) a##b", "char when[] = P(__TI, ME__);")
    w.env["SOURCE_DATE_EPOCH"] = "1700000000"
    outputs(w, "gcc -c n.c", settings("TZ", "UTC", "right/UTC"), "n.o")


def test_a_fixed_epoch_does_not_cover_a_pasted_timestamp(w):
    w.write("n.c", "#define P(a, b) a##b", "char when[] = P(__TIME, STAMP__);")
    w.check("gcc -c n.c", "time_macros", env={"SOURCE_DATE_EPOCH": "60"})


# --- The host and the user


@needs_root
def test_a_script_reads_the_hosts_name(w):
    script(w, "v=$HOSTNAME$(uname -n)")
    w.stats()
    for name in ("one", "two", "one"):
        w.must(["unshare", "-u", "sh", "-c", f"hostname {name}; exec kiln-cc {COMPILE}"])
        assert (name * 2).encode() in (w / "m.o").read_bytes()
        (w / "m.o").unlink()
    assert w.counts() == {"miss": 2, "hit": 1}
    assert "the host" in w.why()["misses"][0]["cause"]["text"]


@needs_root
def test_a_script_reads_the_users_groups(w):
    script(w, "v=${GROUPS[*]}")
    changes = [lambda groups=groups: {"extra_groups": groups} for groups in ([], [NOBODY])]
    assert outputs(w, COMPILE, changes) == 2


def test_a_script_reads_a_limit(w):
    script(w, "v=$(ulimit -n)")

    def limit(count):
        return lambda: {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, count)}

    assert outputs(w, COMPILE, [limit((500, 500)), limit((600, 600))]) == 2


@pytest.mark.parametrize("limit", ["-v 20000", "-d 5000", "-f 8"])
def test_a_hit_does_not_succeed_under_a_limit_at_which_the_tool_fails(w, limit):
    """The object is small, and its assembly is not."""
    w.write("n.c", "#include <stdio.h>", f'__asm__("# {"x" * 20000}");')
    w.cached("gcc -c n.c")
    if SANITIZED and limit != "-f 8":
        return  # a sanitized launcher cannot start under it
    for launcher in ("", "kiln-cc"):
        assert w.run(["bash", "-c", f"ulimit {limit}; exec {launcher} gcc -c n.c"]).returncode != 0


def test_a_run_that_needs_a_large_stack_depends_on_that_limit(w):
    w.write("n.c", f"int x = {'(' * 20000}1{')' * 20000};")
    w.cached("gcc -c n.c")
    for launcher in ("", "kiln-cc"):
        command = f"ulimit -c 0 -s 8192; exec {launcher} gcc -c n.c"
        assert w.run(["bash", "-c", command]).returncode != 0


def test_a_generous_limit_costs_one_miss(w):
    w.write("n.c", "int n;")
    for limit in ("-n 1024", "-n 2000 -s 16384", "-t 999", "-t 999"):
        w.must(["bash", "-c", f"ulimit -S {limit}; exec kiln-cc gcc -c n.c"])
    assert w.counts() == {"miss": 2, "hit": 2}
    assert "ulimit -t" in w.kiln("cache why")


def test_a_script_reads_its_priority(w):
    script(w, "v=$(nice)")
    assert outputs(w, COMPILE, [lambda: None, lambda: {"preexec_fn": lambda: os.nice(1)}]) == 2


# --- What stat says


@pytest.mark.parametrize("line", ["v=$(stat -c %Y m.c)", "v=$(stat -c %Y - <m.c)"])
def test_a_script_reads_the_mtime_of_an_input(w, line):
    script(w, line)
    assert outputs(w, COMPILE, mtimes(w, "m.c", 1000, 2000)) == 2
    assert w.check(COMPILE, "hit").status == 0


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("test", ["m.c -nt other", "other -ot m.c"])
def test_a_script_compares_two_files(w, shell, test):
    os.utime(w.write("other"), (2000, 2000))
    script(w, f"[ {test} ] && v=newer", shell=shell)
    assert outputs(w, COMPILE, mtimes(w, "m.c", 1000, 3000)) == 2
    os.utime(w / "m.c", (4000, 4000))
    w.check(COMPILE, "hit")


def test_a_script_reads_the_mode_of_an_input(w):
    script(w, "[ -k m.c ] && v=sticky")
    changes = [lambda mode=mode: (w / "m.c").chmod(mode) for mode in (0o644, 0o1644)]
    assert outputs(w, COMPILE, changes) == 2


@pytest.mark.parametrize(
    "look",
    [
        'fstat(open("m.c", 0), &s)',
        'fstatat(open("m.c", 0), "", &s, AT_EMPTY_PATH)',
        'fstatat(AT_FDCWD, "m.c", &s, AT_EMPTY_PATH)',
    ],
)
def test_a_wrapper_reads_the_mtime_of_an_input(w, look):
    program(w, f"struct stat s; {look}; v = s.st_mtime")
    assert outputs(w, COMPILE, mtimes(w, "m.c", 1000, 2000)) == 2


def test_a_look_with_the_flag_for_an_empty_path_may_have_a_path(w):
    program(w, 'struct stat s; v = fstatat(AT_FDCWD, "on", &s, AT_EMPTY_PATH)')
    assert outputs(w, COMPILE, [lambda: None, lambda: w.write("on") and None]) == 2


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("test", ["[ -e m.o ]", "[ -s m.o ]", "rm m.o 2>/dev/null"])
def test_a_script_asks_whether_its_output_exists(w, shell, test):
    script(w, f"{test} && v=old", shell=shell)
    changes = [lambda: None, lambda: {"prepare": lambda: w.write("m.o", "old")}]
    assert outputs(w, COMPILE, changes) == 2


def test_a_script_does_not_move_its_output_over_an_old_one(w):
    w.script("cc", 'gcc -DV=\\"\\" "$@" -o new.o; mv -n new.o m.o; rm -f new.o')
    changes = [lambda: None, lambda: {"prepare": lambda: w.write("m.o", "old")}]
    assert outputs(w, COMPILE, changes) == 2


@pytest.mark.parametrize(
    "line, change",
    [
        ("mkdir d/lock || exit 3; rmdir d/lock", lambda w: (w / "d/lock").mkdir()),
        ("set -C; : >d/lock || exit 3; rm d/lock", lambda w: w.write("d/lock")),
        ("t=$(mktemp d/XXXXXX 2>/dev/null) || exit 3; rm $t", lambda w: (w / "d").rmdir()),
    ],
    ids=["directory", "file", "place"],
)
def test_a_script_can_no_longer_make_its_temporary_file(w, line, change):
    (w / "d").mkdir()
    script(w, line)
    w.cached(COMPILE)
    change(w)
    assert w.check(COMPILE, "failed").status == 3


def test_clang_can_no_longer_make_its_temporary_file(w):
    w.write("n.c", "int main(void) { return 0; }")
    w.cached("clang n.c")
    env = {"TMPDIR": str(w.root / "gone")}
    assert w.cached("clang n.c", env=env).status == 1
    (w.root / "gone").mkdir()
    assert w.check("clang n.c", "hit", env=env).status == 0


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("path", ["/usr/bin", "/usr/local/bin:/usr/bin"])
def test_an_ordinary_wrapper_hits_after_a_new_checkout(w, shell, path):
    w.env |= {"PATH": f"{path}:{w.bin}", "PWD": str(w.dir), "OLDPWD": "/tmp"}
    for outcome in ("miss", "hit"):
        w.write("m.c", "const char v[] = V;")
        w.write("settings", "a=1")
        w.write("flags", "# a comment", "two words")
        script(
            w,
            "set -eu",
            'here=$(cd "$(dirname "$(readlink -f "$0")")" && pwd)',
            '[ -f "$here/settings" ] && . "$here/settings"',
            "[ -f flags ] && b=$(cat flags | grep -v '#' | sed s/o/0/ | tr ' ' _ | head -n 1)",
            "v=$a$b$(basename $PWD)$(uname -m)",
            shell=shell,
        )
        w.check(COMPILE, outcome)


def test_a_wrapper_may_list_its_outputs_symbols_and_set_its_mode(w):
    w.script("cc", 'gcc -DV=\\"\\" "$@" -o new.o', "nm new.o; chmod 700 new.o; mv new.o m.o")
    w.cached(COMPILE)


def test_a_wrapper_that_only_reads_a_file_hits_when_that_is_touched(w):
    sort = "static char names[999][8]; qsort(names, 999, 8, strcmp)"
    program(w, f'fscanf(fopen("knob", "r"), "%ld", &v); {sort}')
    for outcome in ("miss", "hit"):
        w.write("knob", "1")
        w.check(COMPILE, outcome)


@pytest.mark.parametrize("env", [{}, PRELOAD], ids=["alone", "beside a preloaded library"])
def test_a_dependency_pragma_that_macros_put_together(w, cc, env):
    w.env |= env
    w.write(
        "m.c",
        "#define S(x) #x\n#define P(x) _Pragma(S(x))\n#define Q(x) P(x)\n#define CAT(a, b) a##b",
        'Q(GCC CAT(depen, dency) "grammar")',
    )
    os.utime(w / "m.c", (2000, 2000))
    w.write("grammar", "rules")
    for mtime in 1000, 3000:
        os.utime(w / "grammar", (mtime, mtime))
        assert (b"older than" in w.check(f"{cc} -c m.c", "time_macros").stderr) == (mtime > 2000)


PRAGMAS = {
    "pasted": "#define S(x) #x\n#define P(x) _Pragma(S(x))\n#define Q(x) P(x)\n"
    '#define CAT(a, b) a##b\nQ(CAT(G, CC) CAT(depen, dency) "grammar")',
    "spliced": '#pragma GCC /* or so */ depen\\\ndency "grammar"',
}


@pytest.mark.parametrize("pragma", PRAGMAS)
@pytest.mark.parametrize("compiler", ["gcc", "g++", "gcc-11", "clang"])
def test_a_dependency_pragma_that_makes_no_call(w, compiler, pragma):
    w.write("m.c", '#include "grammar"', PRAGMAS[pragma])
    os.utime(w / "m.c", (2000, 2000))
    w.write("grammar")
    for mtime in 1000, 3000:
        os.utime(w / "grammar", (mtime, mtime))
        printed = w.check(f"{compiler} -c m.c", "time_macros").stderr
        assert (b"older than" in printed) == (mtime > 2000)


def test_a_variable_named_dependency_is_no_pragma(w, cc):
    w.write("m.c", "#pragma GCC diagnostic push", "int dependency, *p = &dependency;")
    w.cached(f"{cc} -c m.c")


def test_a_compiler_without_an_agent_depends_on_the_order_of_mtimes(w):
    w.write(
        "front.c",
        "#include <stdio.h>\n#include <sys/stat.h>",
        'static long age(const char *path) { struct stat s; fstat(fileno(fopen(path, "r")), &s);',
        "  return s.st_mtime; }",
        'int main(int n, char **v) { if (n == 99) puts("clang LLVM compiler");',
        '  return fprintf(fopen("m.o", "w"), "%d", age("m.h") > age("m.c")) < 0; }',
    )
    w.must("gcc -static front.c -o clang")
    w.write("m.h", "int y;")
    os.utime(w.write("m.c", "int x;"), (2000, 2000))
    for mtime, outcome in (1000, "miss"), (1500, "hit"), (3000, "miss"):
        os.utime(w / "m.h", (mtime, mtime))
        w.check("./clang -c m.c -o m.o", outcome)


@pytest.mark.parametrize(
    "link, outcome", [("-fuse-ld=lld -Wl,--threads=2", "miss"), ("-fuse-ld=bfd", "hit")]
)
def test_the_limit_on_the_stack_counts_for_a_tool_with_threads(w, link, outcome):
    w.write("m.c", "int main(void) { return 0; }")
    w.must("gcc -c m.c")
    for mebibytes, expected in (64, "miss"), (64, "hit"), (16, outcome):
        limits = mebibytes << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]
        limit = functools.partial(resource.setrlimit, resource.RLIMIT_STACK, limits)
        w.check(f"gcc {link} m.o -o m", expected, preexec_fn=limit)


# --- Files that differ between hosts, and count only for what a run takes from them


def in_namespace(w, *lines):
    require("mounts")
    w.script("steps", "set -e", *lines, "kiln down >&2")
    return w.must("unshare -m ./steps").stdout.decode()


@needs_root
def test_a_library_is_shadowed_through_the_loaders_cache(w):
    w.write("l.c", "long knob(void) { return V; }")
    for name, value in ("old/libknob.so.1", 1), ("aside", 2), ("unrelated", 3):
        (w / name).parent.mkdir(exist_ok=True)
        soname = "libother.so.1" if name == "unrelated" else "libknob.so.1"
        w.must(f"gcc -shared -fPIC -Wl,-soname,{soname} -DV={value} l.c -o {name}")
    program(w, "v = knob()", flag='-DV=\\"PAY%ld\\"', build="-Wl,--no-as-needed old/libknob.so.1")
    w.write("ld.conf", w / "new", w / "old")
    update = "/sbin/ldconfig -X -i -f ld.conf -C next && cat next >cache"
    build = f"{update}; rm -f m.o; kiln-cc {COMPILE}; grep -ao 'PAY.' m.o"
    printed = in_namespace(
        w,
        "mkdir new; cp /etc/ld.so.cache cache; mount --bind cache /etc/ld.so.cache",
        *(build, "mv unrelated new/libother.so.1", build, "mv aside new/libknob.so.1", build),
    )
    assert printed.split() == ["PAY1", "PAY1", "PAY2"]
    assert w.counts() == {"miss": 2, "hit": 1}


@needs_root
def test_the_locale_counts_only_for_diagnostics(w):
    w.write("m.c", "static int unused;")
    both = "kiln-cc gcc -c m.c; kiln-cc gcc -Wall -c m.c 2>&1 | grep -o '[^ ]*unused[^ ]* defined'"
    printed = in_namespace(
        w, both, "kiln cache stats >&2; mount -t tmpfs none /usr/lib/locale", both
    )
    assert printed.splitlines() == ["‘unused’ defined", "'unused' defined"]
    assert w.counts() == {"miss": 3, "hit": 1}
