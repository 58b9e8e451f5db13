"""Every way in which a compile's inputs can change is a miss, and nothing else is."""

import os
import shutil
import time

import pytest
from harness import PRELOAD, SANITIZED, needs_root
from machine import require

USES_V = "int v = V;"


def test_an_edit_misses_and_going_back_hits(w, cc):
    w.write("m.c", '#include "v.h"', USES_V)
    for value in (1, 2):
        w.write("v.h", f"#define V {value}")
        w.cached(f"{cc} -g -MD -c m.c")
    w.write("v.h", "#define V 1")
    w.check(f"{cc} -g -MD -c m.c", "hit")


@pytest.mark.parametrize(
    "command, source",
    [
        ("g++ -c m.cc", "#include <vector>\nstd::vector<int> v(3);"),
        ("clang++ -c m.cc", "#include <vector>\nstd::vector<int> v(3);"),
        ("gcc -c m.s", ".data\n.long 1"),
        ("clang -c m.s", ".data\n.long 1"),
        ("gcc -g -c m.S", "#include <errno.h>\n.data\n.long ENOENT"),
        ("clang -g -c m.S", "#include <errno.h>\n.data\n.long ENOENT"),
        ("cc -x c -c m.txt", "int x;"),
        ("gcc -I/home/me/dev/stdlib -DLOG=/dev/stderr --include stddef.h -c m.c", "int x;"),
        ("gcc -pipe -c m.c", "int x;"),
        ("gcc -S m.c", "int x;"),
        ("gcc -fsyntax-only m.c", "int x;"),
        ("gcc -o /dev/null -c m.c", "int x;"),
        ("clang -fno-integrated-as -fno-integrated-cc1 -c m.c", "int x;"),
    ],
)
def test_languages_and_modes(w, command, source):
    w.write(command.split()[-1], source)
    assert w.cached(command).status == 0


def test_touched_and_recreated_files_hit(w):
    w.write("m.c", '#include "inc/v.h"', USES_V)
    w.write("inc/v.h", "#define V 1")
    w.cached("gcc -c m.c")
    os.utime(w / "m.c", (1, 1))
    shutil.rmtree(w / "inc")
    w.write("inc/v.h", "#define V 1")
    w.write("inc/unrelated.h", "")
    w.check("gcc -c m.c", "hit")


def test_an_edit_that_keeps_size_and_mtime(w):
    w.write("m.c", '#include "v.h"', USES_V)
    for value in (1, 2):
        os.utime(w.write("v.h", f"#define V {value}"), (1000, 1000))
        # Old enough for its stamp to stand for its content.
        time.sleep(0.15)
        w.cached("gcc -c m.c")


def test_a_comment_decides_a_warning(w):
    command = "gcc -Werror=implicit-fallthrough -c m.c"
    source = "int f(int x) {{ switch (x) {{ case 1: x++;\n/* {} */\ncase 2: x++; }} return x; }}"
    w.write("m.c", source.format("fall through"))
    w.cached(command)
    w.write("m.c", source.format("other words."))
    assert w.cached(command).status == 1


def test_the_order_of_flags_counts(w):
    w.write("m.c", "int f(void) { int unused; return 0; }")
    w.cached("gcc -Wall -Werror -Wno-error -c m.c")
    assert w.cached("gcc -Wall -Wno-error -Werror -c m.c").status == 1


def test_a_header_is_shadowed(w, cc):
    w.write("m.c", '#include "sub/v.h"', USES_V)
    w.write("c/sub/v.h", "#define V 1")
    (w / "b").mkdir()
    command = f"{cc} -Ia -Ib -Ic -c m.c"
    w.cached(command)
    # In a directory that was there, in one that was not, and beside the source.
    for value, directory in enumerate(("b", "a", "."), 2):
        w.write(f"{directory}/sub/v.h", f"#define V {value}")
        w.cached(command)


def test_has_include(w, cc):
    w.write("m.c", '#if __has_include("o.h")', "int present;", "#endif", "int x;")
    w.cached(f"{cc} -c m.c")
    w.write("o.h")
    w.cached(f"{cc} -c m.c")
    (w / "o.h").unlink()
    w.check(f"{cc} -c m.c", "hit")


def test_a_dangling_symlink_gains_its_target(w, cc):
    w.write("m.c", "#include <v.h>", USES_V)
    w.write("b/v.h", "#define V 1")
    w.link("a/v.h", "../far/v.h")
    w.cached(f"{cc} -Ia -Ib -c m.c")
    w.write("far/v.h", "#define V 2")
    w.cached(f"{cc} -Ia -Ib -c m.c")


def test_a_system_directory_is_retargeted_to_equal_files(w):
    w.write("m.c", "#include <v.h>")
    objects = set()
    for target in "ab":
        w.write(f"{target}/v.h", "const char *file = __FILE__;")
        w.link("a-much-longer-name", target)
        objects.add(w.cached(f"gcc -isystem {w.dir}/a-much-longer-name -c m.c").files["m.o"])
    assert len(objects) == 2


@pytest.mark.parametrize(
    "source, flags, link, target",
    [
        ("#include <v.h>", "", "v.h", "../../{}/v.h"),
        ("#include <linked/v.h>", "", "linked", "../../{}"),
        ("#include <outer.h>", "", "beside/v.h", "../../../{}/v.h"),
        ("#define NAME \\\n <v.h>\n#include NAME", "", "v.h", "../../{}/v.h"),
        ("#include NAME", "-DNAME=<v.h>", "v.h", "../../{}/v.h"),
        ("", "-include v.h", "v.h", "../../{}/v.h"),
        ("#define QUOTE(x) #x\n#include QUOTE(v.h)", "", "v.h", "../../{}/v.h"),
    ],
)
def test_a_link_to_a_system_header_is_retargeted(w, cc, source, flags, link, target):
    """gcc opens such a header by its resolved name, so no open shows the link."""
    w.write("m.c", source, USES_V)
    w.write("system/include/outer.h", "#include <beside/inner.h>")
    w.write("system/include/beside/inner.h", '#include "v.h"')
    for value in (1, 2):
        w.write(f"{value}/v.h", f"#define V {value}")
    for value in (1, 2):
        w.link(f"system/include/{link}", target.format(value))
        assert w.cached(f"{cc} {flags} -isystem {w.dir}/system/include -c m.c").status == 0


@pytest.mark.parametrize("env", [{}, PRELOAD], ids=["alone", "beside a preloaded library"])
def test_a_link_whose_name_macros_paste_together(w, env):
    w.write("m.c", "#define NAME(a, b) <a##b.h>", "#include NAME(pas, ted)", USES_V)
    for value in (1, 2):
        w.write(f"{value}.h", f"#define V {value}")
        w.link("system/include/pasted.h", f"../../{value}.h")
        assert w.cached(f"gcc -g -isystem {w.dir}/system/include -c m.c", env=env).status == 0


def test_more_headers_than_one_journal_holds(w, cc):
    names = [f"include/{'long' * 40}{index}.h" for index in range(600)]
    for name in names:
        w.write(name, f"int v{len(name)};")
    w.write("m.c", *(f'#include "{name}"' for name in names))
    w.cached(f"{cc} -MD -c m.c")
    for index in (0, 300, 599):
        w.write(names[index], f"int changed{index};")
        w.check(f"{cc} -MD -c m.c", "miss")


def test_dot_dot_follows_the_link_not_the_spelling(w, cc):
    w.write("m.c", '#include "link/../v.h"', USES_V)
    for value in (1, 2):
        w.write(f"{value}/v.h", f"#define V {value}")
        (w / f"{value}/inner").mkdir()
    for value in (1, 2):
        w.link("link", f"{value}/inner")
        w.cached(f"{cc} -c m.c")


def pragma_once_source(w):
    w.write("m.c", "int n = 0", '#include "a.h"', '#include "b.h"', ";")
    return [w.write(name, "#pragma once", "+1") for name in ("a.h", "b.h")]


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"], ids=["equal", "equal but for a BOM"])
def test_pragma_once_by_mtime(w, mark):
    a, b = pragma_once_source(w)
    b.write_bytes(mark + b.read_bytes())
    os.utime(a, (1000, 1000))
    objects = set()
    for mtime in (2000, 1000.5):
        os.utime(b, (mtime, mtime))
        objects.add(w.cached("gcc -c m.c").files["m.o"])
    assert len(objects) == 2


def test_pragma_once_by_inode(w):
    a, b = pragma_once_source(w)
    for path in (a, b):
        os.utime(path, (1000, 1000))
    apart = w.cached("clang -c m.c")
    b.unlink()
    b.hardlink_to(a)
    assert w.cached("clang -c m.c").files["m.o"] != apart.files["m.o"]


@pytest.mark.parametrize(
    "name, source",
    [
        ("m.S", '.data\n.incbin "data"'),
        ("m.s", '.include "data"'),
        ("m.c", r'__asm__(".data\n.incbin \"data\"\n.text");'),
    ],
)
def test_files_that_no_depfile_lists(w, cc, name, source):
    w.write(name, source)
    for value in (1, 2):
        w.write("data", f".long {value}")
        w.cached(f"{cc} -c {name}")


def test_data_that_is_named_like_a_module(w):
    w.write("sound.pcm", "samples")
    w.write("m.s", '.incbin "sound.pcm"')
    w.cached("gcc -c m.s")


def test_a_spec_file_and_the_variables_that_it_reads(w):
    w.write("m.c", USES_V)
    for value in (1, 2):
        w.write("specs", "*cpp:", f"+ -DV={value}")
        w.cached("gcc -specs=specs -c m.c")
    w.write("specs", "*cpp:", "+ -include %:getenv(KNOB .h)")
    for value in "34":
        w.write(f"{value}.h", f"#define V {value}")
        w.cached("gcc -specs=specs -c m.c", env={"KNOB": value})


def test_clang_lists_the_installed_versions_of_gcc(w):
    w.write("m.cc", "#include <which>", USES_V)
    for version in (10, 11):
        w.write(f"chain/lib/gcc/{os.uname().machine}-linux-gnu/{version}/crtbegin.o")
        w.write(f"chain/include/c++/{version}/which", f"#define V {version}")
        assert w.cached(f"clang++ --gcc-toolchain={w.dir}/chain -c m.cc").status == 0


def test_march_native_is_cached(w, cc):
    """services/cache/daemon/cache_test.cc changes the processor."""
    w.write("m.c", "int x;")
    w.cached(f"{cc} -march=native -c m.c")


@pytest.mark.parametrize("name", ["CPATH", "C_INCLUDE_PATH"])
def test_variables_that_compilers_read(w, cc, name):
    w.write("m.c", "#include <v.h>", USES_V)
    for value in "12":
        w.write(f"{value}/v.h", f"#define V {value}")
    for value in "12":
        w.cached(f"{cc} -c m.c", env={name: value})


def test_other_variables_and_temporary_files_do_not_count(w, cc):
    w.write("m.c", "int x;")
    for job, outcome in (("1", "miss"), ("2", "hit")):
        temporary = w.root / f"tmp{job}"
        temporary.mkdir()
        env = {"TMPDIR": str(temporary), "CI_JOB_ID": job, "TERM": job, "HOME": f"/home/{job}"}
        w.check(f"{cc} -c m.c", outcome, env=env)
        temporary.rmdir()


def test_the_directory_and_its_spelling_count(w, cc):
    for name in "ab":
        w.write(f"{name}/m.c", "int x;")
        w.cached(f"{cc} -g -c m.c", cwd=w / name)
    w.link("alias", "a")
    for pwd in (str(w / "alias"), "/proc/self/cwd"):
        effect = w.cached(f"{cc} -g -c m.c", cwd=w / "a", env={"PWD": pwd})
        assert pwd.encode() in effect.files["a/m.o"][-1]


def test_a_compiler_or_assembler_appears_earlier_on_path(w):
    w.write("m.c", "int x;")
    (w / "bin").mkdir()
    w.env["PATH"] = f"{w.dir}/bin:{w.env['PATH']}"
    w.cached("cc -c m.c")
    w.script("bin/as", 'exec /usr/bin/as --defsym extra=1 "$@"')
    w.cached("cc -c m.c")
    w.link("bin/cc", "/usr/bin/clang")
    w.cached("cc -c m.c")


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash", "/usr/bin/env bash"])
def test_a_script_may_read_any_variable_file_or_link(w, shell):
    w.write("m.c", "int v = A + B + C + D;")
    w.script(
        "compile",
        "[ -s flag ] && d=1 || d=0",
        'exec gcc -DA=$KNOB -DB=$(cat file) -DC=$(readlink link) -DD=$d "$@"',
        shell=shell,
    )
    w.env["KNOB"] = "1"
    w.write("file", "1")
    w.write("flag")
    w.link("link", "1")
    for change in (
        lambda: None,
        lambda: w.env.update(KNOB="2"),
        lambda: w.write("file", "2"),
        lambda: w.link("link", "2"),
        lambda: w.write("flag", "no longer empty"),
    ):
        change()
        w.cached("./compile -c m.c")


def test_a_program_under_a_drivers_name_may_read_any_variable(w):
    w.write(
        "wrapper.c",
        "#include <stdlib.h>\n#include <unistd.h>",
        'int main(int n, char **v) { execlp("gcc", "gcc", getenv("K"), v[1], v[2], NULL); }',
    )
    w.must("gcc wrapper.c -o gcc")
    w.write("m.c", USES_V)
    for value in (1, 2):
        w.cached("./gcc -c m.c", env={"K": f"-DV={value}"})


def test_a_script_lists_a_directory_and_changes_to_it(w):
    w.write("src/m.c", "int x;")
    w.script("cc", "cd src", 'exec gcc $(for h in inc/*.h; do echo -include $h; done) "$@"')
    for name in "ab":
        w.write(f"src/inc/{name}.h", f"int {name};")
        assert "src/m.o" in w.cached("./cc -c m.c").files


def test_the_interpreter_of_a_script_is_an_input(w):
    w.write("m.c", USES_V)
    w.script("cc", 'exec gcc -DV=${BASH_VERSINFO:-0} "$@"', shell=w / "shell")
    objects = set()
    for shell in ("/bin/dash", "/bin/bash"):
        w.link("shell", shell)
        objects.add(w.cached("./cc -c m.c").files["m.o"])
    assert len(objects) == 2


def test_the_loader_and_the_libraries_are_inputs(w):
    loader = next(line for line in w.must("ldd /bin/sh").stdout.split() if b"/ld-" in line)
    shutil.copy(loader.decode(), w / "loader")
    w.write("m.c", USES_V)
    w.write(
        "wrapper.c",
        "#include <unistd.h>\nchar *flag(void);",
        'int main(int n, char **v) { execlp("gcc", "gcc", flag(), v[1], v[2], NULL); }',
    )
    for value in (1, 2):
        w.write("flag.c", f'char *flag(void) {{ return "-DV={value}"; }}')
        w.must("gcc -shared -fPIC flag.c -o libflag.so")
        if value == 1:
            w.must(f"gcc wrapper.c -L. -lflag -Wl,-rpath,{w.dir},-I,{w.dir}/loader -o wrap")
        w.cached("./wrap -c m.c")
    with open(w / "loader", "ab") as file:
        file.write(b"changed")
    w.cached("./wrap -c m.c")


@needs_root
def test_files_that_differ_between_hosts_do_not_count(w, cc):
    require("mounts")
    w.write("m.c", "int x;")
    w.script(
        "steps",
        "set -e",
        "cp /etc/ld.so.cache ld.so.cache; mount --bind ld.so.cache /etc/ld.so.cache",
        "mount -t tmpfs none /opt",
        f"kiln-cc {cc} -c m.c",
        "echo >>ld.so.cache; mkdir /opt/new-package",
        f"kiln-cc {cc} -c m.c",
        "kiln down",
    )
    w.must("unshare -m ./steps")
    assert w.counts() == {"miss": 1, "hit": 1}


@needs_root
def test_permissions_count_for_an_ordinary_user(w):
    w.write("m.c", "#include <v.h>", USES_V)
    w.write("a/v.h", "#define V 1")
    (w / "closed").mkdir(mode=0)
    w.env["PATH"] = f"{w.dir}/closed:{w.env['PATH']}"
    w.become_nobody()
    w.cached("gcc -Ia -c m.c")
    for path in (w / "a/v.h", w / "a"):
        mode = path.stat().st_mode
        path.chmod(0)
        w.check("gcc -Ia -c m.c", "failed")
        path.chmod(mode)
        w.check("gcc -Ia -c m.c", "hit")


def test_a_launcher_inside_a_launcher_just_runs_the_tool(w):
    w.write("m.c", "int x;")
    w.script("cc", 'exec env -i PATH="$PATH" kiln-cc gcc "$@"')
    w.must("kiln-cc ./cc -c m.c")
    first = (w / "m.o").read_bytes()
    w.must("kiln-cc ./cc -c m.c")
    assert (w / "m.o").read_bytes() == first == w.effect("gcc -c m.c").files["m.o"][-1]
    # The sanitizers' runtime reads files of /proc that no compiler does.
    assert w.counts() == ({"special_file": 2} if SANITIZED else {"miss": 1, "hit": 1})


def test_awkward_names(w, cc):
    directory = "a dir/é\n%41?#"
    w.kiln_dir = w.root / ("state dir é %41?#" + "x" * 120)
    w.write(f"{directory}/ünï code.c", '#include "b\\c d.h"')
    (w / directory / "b\\c d.h").write_bytes(b"\xef\xbb\xbfint x;\r\n")
    (w / directory / os.fsdecode(b"\xff.h")).write_text("int y;")
    header = os.fsdecode(b"\xff.h")
    effect = w.cached(f"{cc} -g -MD -include {header} -c 'ünï code.c'", cwd=w / directory)
    assert f"{directory}/ünï code.o" in effect.files


def test_a_long_command_with_many_headers(w):
    for i in range(3000):
        w.write(f"inc/{i % 30}/h{i}.h", f"int v{i % 7};")
    w.write("m.c", *(f'#include "inc/{i % 30}/h{i}.h"' for i in range(3000)))
    command = "gcc -fcommon -c m.c " + " ".join(f"-DNAME_{i}={i}" for i in range(3000))
    w.cached(command)
    w.write("inc/29/h2999.h", "int w3;")
    w.cached(command)


def test_a_command_keeps_its_sixteen_latest_input_sets(w):
    w.write("m.c", '#include "v.h"')
    for value in range(17):
        w.write("v.h", f"int v = {value};")
        w.must("kiln-cc gcc -c m.c")
    w.zero()
    for value, outcome in ((1, "hit"), (16, "hit"), (0, "miss")):
        w.write("v.h", f"int v = {value};")
        w.check("gcc -c m.c", outcome)
