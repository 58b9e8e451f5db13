"""A build cannot tell that it is under `kiln build`, and its compilers are still found."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from build_harness import build, write_project, write_sources
from harness import NOBODY, PRELOAD, needs_root
from machine import requires, rust_bin

GO = "/usr/lib/go-1.19/bin/go"
GUEST_ROOT = "/usr/aarch64-linux-gnu"
LOADER = "/lib64/ld-linux-x86-64.so.2"

pytestmark = requires("x86-64")

HEADERS = "fcntl spawn stdio stdlib string unistd sys/ptrace sys/syscall sys/wait"
START = "".join(f"#include <{name}.h>\n" for name in HEADERS.split())
PRINT = 'for (char **e = environ; *e; e++) puts(*e); return system("exit 0");'
# Each runs its arguments as a command.
WAYS = {
    "execv": "return execv(v[0], v);",
    "vfork": "if (!vfork()) execv(v[0], v); wait(&s); return WEXITSTATUS(s);",
    "spawn": "posix_spawn(&s, v[0], 0, 0, v, environ); wait(&s); return WEXITSTATUS(s);",
    "syscall": "return syscall(SYS_execve, v[0], v, environ);",
    "execveat": 'return execveat(open("/", O_PATH), realpath(v[0], 0) + 1, v, environ, 0);',
    "fexecve": "return fexecve(open(v[0], O_RDONLY | O_CLOEXEC), v, environ);",
    "instruction": 'asm volatile("syscall" :: "a"(SYS_execve), "D"(v[0]), "S"(v), "d"(environ)'
    ' : "memory"); return 1;',
    "system": "s = system(line); return WEXITSTATUS(s);",
    "popen": 's = pclose(popen(line, "w")); return WEXITSTATUS(s);',
}
JOIN = """char line[4096] = "exec";
for (char **w = v; *w; w++) sprintf(line + strlen(line), " '%s'", *w);"""
# It has no C library, which spares the tests the 32-bit headers.
EXIT_32 = 'void _start(void) { asm("int $0x80" :: "a"(1), "b"(7)); }'
GO_SOURCE = """package main
import ("os"; "os/exec"; _ "os/user") // which makes it dynamic
func main() {
    c := exec.Command(os.Args[1], os.Args[2:]...)
    c.Stdout, c.Stderr = os.Stdout, os.Stderr
    c.Run()
    os.Exit(c.ProcessState.ExitCode())
}"""


class Programs:
    """Builds each of them once."""

    def __init__(self, directory):
        self.dir = directory

    def make(self, name, source, suffix, *command):
        path = self.dir / name
        if not path.exists():
            path.with_suffix(suffix).write_text(source)
            env = {"PATH": "/usr/bin:/bin", "HOME": str(self.dir)}
            subprocess.run([*command, "-o", path, path.with_suffix(suffix)], env=env, check=True)
        return str(path)

    def c(self, name, body, compiler="gcc"):
        source = f"{START}int main(int count, char **v) {{ int s; v++; {body} }}"
        return self.make(name, source, ".c", *compiler.split(), "-w", "-D_GNU_SOURCE")

    def starter(self, way):
        if way == "static":
            return self.c(way, WAYS["vfork"], "gcc -static")
        if way == "go":
            program = self.make(way, GO_SOURCE, ".go", GO, "build")
            assert LOADER.encode() in Path(program).read_bytes()[:4096]
            return program
        if way == "rust":
            source = """fn main() { let v: Vec<_> = std::env::args().collect();
                let status = std::process::Command::new(&v[1]).args(&v[2..]).status();
                std::process::exit(status.unwrap().code().unwrap()) }"""
            return self.make(way, source, ".rs", str(rust_bin() / "rustc"))
        if way == "python":
            return "/usr/bin/python3 -c 'import sys, subprocess as s; exit(s.call(sys.argv[1:]))'"
        return LOADER if way == "loader" else self.c(way, JOIN + WAYS[way])

    def printer(self, compiler):
        return self.c("print-" + "".join(filter(str.isalnum, compiler)), PRINT, compiler)


@pytest.fixture(scope="module")
def programs():
    with tempfile.TemporaryDirectory(prefix="kiln-programs-", dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        yield Programs(Path(directory))


def same_as_bare(w, *lines, **options):
    """A script prints the same under `kiln build`, apart from Kiln's own variables."""
    w.script("script", *(f"{line}; echo status $?" for line in lines))

    def run(prefix):
        done = w.must(f"{prefix} ./script", stderr=subprocess.STDOUT, **options)
        printed = done.stdout.decode().splitlines()
        return sorted(line for line in printed if not line.startswith("KILN_"))

    bare = run("")
    assert run("kiln build --quiet --") == bare
    assert "status 127" not in bare and "status 126" not in bare
    return bare


@pytest.mark.parametrize("env", [{}, PRELOAD, {"LD_PRELOAD": "", "LD_AUDIT": ""}])
def test_the_environment_is_the_users_own(w, programs, env):
    same_as_bare(
        w,
        'echo "${LD_PRELOAD-unset} ${LD_AUDIT-unset}"',
        "env",
        "bash -c printenv",
        r"tr -s '\0' '\n' </proc/self/environ",
        "env -i env",
        f"env -i {programs.printer('gcc -static')}",
        f"env -u KILN_BUILD_DIR {programs.printer('gcc -static')}",
        "env | grep -cF '$'",
        f"{programs.starter('static')} /usr/bin/env",
        f"{programs.starter('system')} /usr/bin/env",
        env=env,
    )


@pytest.mark.parametrize("way", ["execv", "spawn", "system", "static", "go"])
def test_a_cleared_environment_has_not_even_kilns_own_variables(w, programs, way):
    command = f"env -i A=1 {programs.starter(way)} /usr/bin/env"
    assert w.must(f"kiln build --quiet -- {command}").stdout == w.must(command).stdout


def test_a_library_sees_nothing_as_it_starts(w):
    source = '__attribute__((constructor)) void f(void) { puts(getenv("LD_PRELOAD") ?: "unset"); }'
    w.write("l.c", START, source)
    w.write("m.c", "int main(void) { return 0; }")
    w.must("sh -c 'gcc -shared -fPIC l.c -o l.so && gcc m.c -Wl,--no-as-needed ./l.so -o m'")
    assert "unset" in same_as_bare(w, "./m")


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_a_programs_own_library_may_stand_in_for_execve(w, style):
    w.write("l.c", 'void execve(void) { exit(puts("its own") < 0); }')
    # The program also has its own copy of the loader's list of libraries.
    main = 'int main(void) { return !_r_debug.r_map || execve("/bin/false", environ, environ); }'
    w.write("m.c", START, "#include <link.h>", main)
    w.must(f"gcc -w -shared -fPIC -Wl,--hash-style={style} l.c -o l.so")
    w.must("gcc -D_GNU_SOURCE -no-pie -fno-pic m.c ./l.so -o m")
    assert same_as_bare(w, "./m") == ["its own", "status 0"]


def test_the_build_may_set_ld_preload_as_it_likes_and_is_still_cached(w):
    write_sources(w)
    w.write("u.c", "int getuid(void) { return 42; }")
    w.must("gcc -shared u.c -o u.so")
    printed = same_as_bare(
        w,
        "LD_PRELOAD=${LD_PRELOAD:-./u.so} id -ru",
        'LD_PRELOAD="$LD_PRELOAD $(gcc -print-file-name=libasan.so)" ls a.c',
    )
    assert {"42", "a.c"} <= set(printed)
    report = build(w, "env LD_PRELOAD=libm.so.6 sh -c 'gcc -c a.c; true'", env=PRELOAD)
    assert list(report.work) == ["gcc a.c"]


@pytest.mark.parametrize("way", [*WAYS, "static", "loader", "python", "rust", "go"])
def test_each_way_to_start_a_program_hides_kiln_and_finds_the_compilers(w, programs, way):
    start = programs.starter(way)
    sanitized = programs.printer("gcc -fsanitize=address")
    assert "status 3" in same_as_bare(
        w, f"{start} /usr/bin/env", f"{start} {sanitized}", f'{start} /bin/sh -c "exit 3"'
    )
    write_sources(w)
    w.must("kiln-cc /usr/bin/gcc -c a.c")
    script = f'{start} /bin/sh -c "/usr/bin/gcc -c a.c; true"'
    assert build(w, ["sh", "-c", script]).outcomes == {"gcc a.c": "HIT"}


def test_a_static_program_may_start_the_compiler_itself_or_a_script(w, programs):
    write_sources(w)
    static = programs.starter("static")
    w.script("compile", 'cat /proc/$$/comm; echo "$0" "$@"', "gcc -c b.c; true", shell="/bin/sh -e")
    assert "compile" in same_as_bare(w, f"{static} ./compile one '' ./compile")
    assert list(build(w, f"{static} /usr/bin/gcc -c a.c").work) == ["gcc a.c"]
    assert list(build(w, f"{static} {static} ./compile").work) == ["gcc b.c"]
    assert list(build(w, f"{static} {LOADER} --inhibit-cache /bin/sh compile").work) == ["gcc b.c"]


def test_the_launcher_sees_the_environment_of_the_bare_tool(w, programs):
    w.script("bin/gcc", "env")
    ways = "execv", "static", "system"
    same_as_bare(w, *(f"{programs.starter(way)} bin/gcc" for way in ways), env=PRELOAD)
    same_as_bare(w, "kiln-cc bin/gcc", f"{programs.starter('static')} {w.bin}/kiln-cc bin/gcc")


def test_system_and_popen_run_the_very_command(w, programs):
    start = programs.c("shell", 's = system(v[0]); return pclose(popen(v[0], "w")) != s;')
    commands = ['"echo \\$0 \\$# \\"it\'s\\""', "absent", "'kill -9 $$'", "'if'", "''"]
    same_as_bare(w, *(f"{start} {command}" for command in commands))


def test_a_program_may_execute_another_from_a_small_stack(w, programs):
    source = """#include <sched.h>
        int run(void *v) { return execve(*(char **)v, v, environ); }
        int main(int count, char **v) {
            char *pages = mmap(0, 1 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            mprotect(pages + 32768, 8192, PROT_READ | PROT_WRITE);
            clone(run, pages + 32768 + 5120, SIGCHLD, v + 1); wait(&count); return count != 0; }"""
    compiler = "gcc -D_GNU_SOURCE -include signal.h -include sys/mman.h -Wl,-z,now".split()
    small = programs.make("small", START + source, ".c", *compiler)
    assert "status 0" in same_as_bare(w, f"{small} /usr/bin/env")


def test_a_spawn_that_changes_directory_gets_the_program_there(w, programs):
    body = """posix_spawn_file_actions_t a; posix_spawn_file_actions_init(&a);
        posix_spawn_file_actions_addchdir_np(&a, "sub");
        posix_spawn(&s, v[0], &a, 0, v, environ); wait(&s); return s;"""
    w.link("p", "/bin/true")
    w.link("sub/p", programs.printer("gcc -fsanitize=address"))
    same_as_bare(w, f"{programs.c('chdir', body)} ./p")


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -fsanitize=address",
        "gcc -fsanitize=thread",
        "gcc -fsanitize=leak",
        "clang -fsanitize=address",
        "clang -fsanitize=memory",
    ],
)
def test_sanitized_programs(w, programs, compiler):
    program = programs.printer(compiler)
    starts = "", programs.starter("static")
    # Where addresses have many random bits, these sanitizers fail by chance.
    same_as_bare(w, *(f"setarch -R {start} {program}" for start in starts))


def test_the_loader_lists_nothing_of_kiln(w, programs):
    commands = [
        "/usr/bin/ldd /bin/true",
        f"{LOADER} --list /bin/true",
        "/usr/bin/env LD_TRACE_LOADED_OBJECTS=1 /bin/true",
        "/usr/bin/env LD_DEBUG=files /bin/true 2>&1 | grep -c file=",
    ]
    starts = "", programs.starter("static")
    lines = [f"{start} {command} | sed 's/ (0x.*//'" for start in starts for command in commands]
    same_as_bare(w, *lines)


def test_programs_for_32_bits_and_for_musl(w, programs):
    narrow = programs.make("narrow", EXIT_32, ".c", "gcc", "-m32", "-nostdlib", "-pie")
    musl = programs.printer("gcc -specs=/usr/lib/x86_64-linux-musl/musl-gcc.specs")
    static = programs.starter("static")
    printed = same_as_bare(w, narrow, musl, f"{static} {narrow}", f"{static} {musl} >/dev/null")
    assert printed.count("status 7") == 2


def given_to_a_static_program(w, programs):
    given = w.must(f"kiln build --quiet -- {programs.printer('gcc -static')}").stdout.decode()
    return dict(line.split("=", 1) for line in given.splitlines())


def test_a_guest_of_qemu(w, programs):
    guest = programs.c("guest", PRINT.replace('system("exit 0")', "0"), "aarch64-linux-gnu-gcc")
    qemu = f"/usr/bin/qemu-aarch64 -L {GUEST_ROOT} {guest}"
    static = programs.starter("static")
    same_as_bare(w, qemu, f"{static} {qemu}")
    # A static qemu keeps what a static program is given.
    env = given_to_a_static_program(w, programs)
    del env["KILN_BUILD_DIR"]
    done = w.must(qemu, env=env)
    assert done.stderr == b"" and b"LD_AUDIT" not in done.stdout


def test_a_program_does_not_escape_from_valgrind_or_an_emulator(w, programs):
    leak = programs.c("leak", "return !malloc(9);")
    check = f"/usr/bin/valgrind -q --leak-check=full --error-exitcode=9 {leak} 2>/dev/null"
    assert "status 9" in same_as_bare(w, check)
    env = given_to_a_static_program(w, programs)
    guest_env = ",".join(f"{name}={value}" for name, value in env.items() if "," not in value)
    log = w.must(["qemu-x86_64", "-strace", "-E", guest_env, leak]).stderr
    assert b"redirect-" in log and b"execve" not in log


def test_debuggers_stop_where_they_should(w, programs):
    program = programs.c("debugged", "return 5;", "gcc -g")
    gdb = f"/usr/bin/gdb -nx -batch -ex 'break main' -ex run -ex 'print count' {program}"
    assert "$1 = 1" in same_as_bare(w, f"{gdb} 2>&1 | grep '^[$]'")
    body = """if (!fork()) ptrace(PTRACE_TRACEME, 0, 0, 0), execv(v[0], v);
        for (int id; (id = wait(&s)) > 0 && WIFSTOPPED(s); ptrace(PTRACE_CONT, id, 0, 0))
            puts("stopped");
        return WEXITSTATUS(s);"""
    debugger = programs.c("debugger", body, "gcc -static")
    sanitized = programs.c("quiet", "_exit(5);", "gcc -fsanitize=address")
    printed = same_as_bare(w, f"{debugger} {program}", f"{debugger} {sanitized}")
    assert printed == ["status 5"] * 2 + ["stopped"] * 2


def make_root(w):
    for path in LOADER, "/lib/x86_64-linux-gnu/libc.so.6", "/usr/bin/env":
        (w / f"root{path}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, w / f"root{path}")


@needs_root
def test_another_root_directory_and_another_user(w, programs):
    make_root(w)
    w.kiln_dir.mkdir()
    body = 'return chroot(v[0]) || chdir("/") || execv(v[1], v + 1);'
    same_as_bare(
        w,
        f"{programs.c('chroot', body, 'gcc -static')} root /usr/bin/env",
        "/usr/sbin/chroot root /usr/bin/env",
        f"setpriv --reuid {NOBODY} --clear-groups env",
        f"unshare -m sh -c 'mount -t tmpfs none {w.kiln_dir} && env'",
    )


GO_CONFINER = """package main
import ("os"; "os/exec"; "syscall"; _ "os/user")
func main() {
    c := exec.Command(os.Args[2])
    c.Stdout, c.Stderr, c.Dir = os.Stdout, os.Stderr, "/"
    c.SysProcAttr = &syscall.SysProcAttr{Chroot: os.Args[1]}
    if os.Args[1] == "nobody" {
        c.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534}}
    }
    if c.Run() != nil { os.Exit(127) }
}"""


def go_confiners(programs):
    static = GO_CONFINER.replace('; _ "os/user"', "")
    sources = {"confiner": GO_CONFINER, "static-confiner": static}
    return [programs.make(name, text, ".go", GO, "build") for name, text in sources.items()]


@needs_root
def test_a_static_program_of_any_name_may_become_another_user(w, programs):
    body = f'return setuid({NOBODY}) || system("env") || execv(v[0], v);'
    same_as_bare(
        w,
        f"{programs.c('drop', body, 'gcc -static')} /usr/bin/env",
        *(f"{program} nobody /usr/bin/env" for program in go_confiners(programs)),
    )


@needs_root
def test_a_static_program_of_any_name_may_change_its_root(w, programs):
    make_root(w)
    fixed = 'return chroot("root") || execv(v[0], v);'
    general = 'return system("exit 0") || chroot(v[0]) || execv(v[1], v + 1);'
    same_as_bare(
        w,
        f"{programs.c('jail', fixed, 'gcc -static')} /usr/bin/env",
        f"{programs.c('general', general, 'gcc -static')} root /usr/bin/env",
        *(f"{program} root /usr/bin/env" for program in go_confiners(programs)),
    )


@pytest.mark.parametrize("way", ["static", "go"])
def test_a_sysroot_or_a_prefix_is_not_taken_for_a_new_root(w, programs, way):
    make_root(w)
    write_sources(w)
    command = f"{programs.starter(way)} /bin/sh -c 'gcc -c a.c; true' / /usr --sysroot root"
    assert list(build(w, command).work) == ["gcc a.c"]


def test_a_static_program_that_starts_no_other_sees_nothing(w, programs):
    body = "for (char **e = environ; *e; e++) puts(*e);"
    musl = "gcc -specs=/usr/lib/x86_64-linux-musl/musl-gcc.specs -static"
    same_as_bare(w, programs.c("lone", body, "gcc -static"), programs.c("lone-musl", body, musl))


@pytest.mark.parametrize("way", ["execv", "spawn", "syscall", "fexecve", "system"])
@pytest.mark.parametrize("library", ["", "-specs=/usr/lib/x86_64-linux-musl/musl-gcc.specs"])
def test_each_way_of_a_static_program_finds_the_compilers(w, programs, way, library):
    write_sources(w)
    start = programs.c(f"static-{way}-{len(library)}", JOIN + WAYS[way], f"gcc -static {library}")
    assert list(build(w, f'{start} /bin/sh -c "/usr/bin/gcc -c a.c; true"').work) == ["gcc a.c"]


@needs_root
def test_a_setuid_program_gets_its_privilege(w, programs):
    w.become_nobody()
    shutil.copy("/usr/bin/id", w / "id")
    (w / "id").chmod(0o4755)
    same_as_bare(w, "./id -u", f"{programs.starter('static')} ./id -u")


def test_a_build_within_a_build_has_the_commands(w, programs):
    write_project(w)
    static = programs.starter("static")
    inner = f"{static} {w.bin}/kiln build --json -- {static} /usr/bin/make -s a.o 2>inner"
    outer = build(w, ["sh", "-c", f"{inner} && gcc -c b.c"])
    assert list(outer.work) == ["gcc b.c"] and '"gcc a.c"' in (w / "inner").read_text()
    same_as_bare(w, "kiln build --quiet -- env")


def test_a_kiln_dir_that_the_loader_cannot_name(other, programs):
    write_sources(other)
    static = programs.starter("static")
    same_as_bare(other, "env", f"{static} {programs.printer('gcc -fsanitize=address')}")
    assert list(build(other, f"{static} /bin/sh -c 'gcc -c a.c; true'").work) == ["gcc a.c"]
