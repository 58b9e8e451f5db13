"""The profiler beside checkers, other libraries, sandboxes and small stacks."""

import os
import re
from pathlib import Path

import pytest
from harness import needs_root, shares_indexes
from heap_harness import EXACT, LIBRARIES, MEBIBYTE
from machine import skip_for_lack_of

pytestmark = shares_indexes

GO = Path("/usr/lib/go-1.19/bin/go")
CLEAN = """#include <pthread.h>
#include <sys/mman.h>
void *work(void *unused) {
    for (int i = 0; i < 2000; i++)
        munmap(mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0), 1);
    return 0;
}
int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
}"""


@pytest.fixture
def lives(h):
    return h.build("lives.c")


def test_heaptrack_in_front(h):
    program = h.build("known.c")
    process = h.profile(f"heaptrack -o peer {program}", "", view="--limit 1").of(program)
    assert process["state"] == "STATE_EXITED" and "first in LD_PRELOAD" in process["warnings"][0]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_clean_program_stays_clean_under_threadsanitizer(h, compiler):
    h.w.write("clean.c", CLEAN)
    h.w.must(f"{compiler} -w -fsanitize=thread clean.c -o clean")
    command = "setarch -R ./clean"
    h.w.must(command)
    assert h.profile(command).of("clean")["coverage"] == "COVERAGE_SANITIZED"


def test_addresssanitizer_starts_where_its_exec_is_not_seen(h, lives):
    program = h.build("hazards.c", "-fsanitize=address")
    runtime = h.w.must("gcc -print-file-name=libasan.so").stdout.decode().strip()
    static = h.build("lives.c", "-static")
    for command in (
        f"{lives} fexecve {program}",
        f"{static} small_thread {program}",
        f"/lib64/ld-linux-x86-64.so.2 {program}",
        f"env LD_PRELOAD={runtime} {h.build('hazards.c')}",
    ):
        profile = h.profile(f"{command} many_stacks 2", "")
        assert "COVERAGE_SANITIZED" in [process["coverage"] for process in profile.processes]


def test_a_leak_checkers_suppressions_still_match(h):
    h.w.write("suppressions", "leak:hoard")
    h.w.write("leak.c", "void *malloc(long); void hoard(void) { malloc(9 << 20); malloc(1); }")
    h.w.write("main.c", "void hoard(void); int main(void) { hoard(); }")
    h.w.must("gcc -w -fsanitize=leak leak.c main.c -o leak")
    profile = h.profile("./leak", env={"LSAN_OPTIONS": f"suppressions={h.w / 'suppressions'}"})
    assert profile.only["coverage"] == "COVERAGE_SANITIZED" and "hoard" in profile.stderr


PLUGINS = {
    "its own liblzma": "int lzma_newer(void); int f(void) { return lzma_newer(); }",
    "its own operator new": "extern void *malloc(long); static int count;"
    " void *_Znwm(long size) { count += 7; return malloc(size); }"
    " int f(void) { return _Znwm(8), count; }",
}


@pytest.mark.parametrize("plugin", PLUGINS)
def test_a_plugin_gets_what_it_brings(h, plugin):
    h.w.write("lzma.c", "int lzma_newer(void) { return 7; }")
    h.w.write("plugin.c", PLUGINS[plugin])
    h.w.must("gcc -shared -fPIC lzma.c -o liblzma.so.5 -Wl,-soname,liblzma.so.5")
    h.w.must("gcc -w -shared -fPIC plugin.c -o plugin.so liblzma.so.5 -Wl,-rpath,$ORIGIN")
    script = "import ctypes; print(ctypes.CDLL('./plugin.so').f())"
    assert h.profile(f'python3 -c "{script}"', "").stdout == b"7\n"


def test_exceptions_in_a_plugin_of_a_program_that_links_the_library(h):
    library = h.library.parent
    program = h.build("hazards.c", f"-Wl,--no-as-needed,-rpath,{library} {h.library}")
    plugin = h.build("plugin.cc", "-shared -fPIC")
    h.w.must(f"{program} call_plugin {plugin}")
    assert h.ids() == []
    assert h.profile(f"{program} call_plugin {plugin}").only.stack_of(6666)


def test_an_allocators_own_functions_are_warned_of(h):
    h.w.write(
        "own.c", "#include <jemalloc/jemalloc.h>", "int main() { sdallocx(malloc(9), 9, 0); }"
    )
    h.w.must(f"gcc own.c {LIBRARIES}/libjemalloc.so.2 -o own")
    assert "mallocx" in h.profile("./own").only["warnings"][0]
    plain = h.build("known.cc", f"-Wl,--no-as-needed {LIBRARIES}/libjemalloc.so.2")
    assert h.profile(plain).only["warnings"] == []


@pytest.mark.parametrize("way", ["small_handler", "small_thread"])
@pytest.mark.parametrize("flags", ["", "-static"])
def test_an_exec_from_a_small_stack(h, lives, way, flags):
    h.text(f"run {EXACT} -- {lives} {way} {h.build('known.c', flags)}")
    assert flags or h.top().processes[0].figures("planted_leak")[1] == 10**6


@pytest.mark.parametrize("way", ["prctl", "syscall"])
def test_a_child_under_a_strict_seccomp_filter(h, lives, way):
    profile = h.profile(f"{lives} confine {way}")
    (child,) = (process for process in profile.processes if process["warnings"])
    assert child["state"] == "STATE_DETACHED" and "seccomp" in child["warnings"][0]


def test_a_probe_for_seccomp_does_not_end_the_profile(h, lives):
    process = h.profile(f"{lives} probe").only
    assert (process["warnings"], process.figures("hoard")[1]) == ([], 1000)


@needs_root
def test_a_worker_that_changes_user_and_is_killed(h, lives):
    worker = h.profile(f"{lives} nobody", "", status=137).processes[0]
    assert (worker["state"], worker.figures("hoard")[1]) == ("STATE_KILLED", 30 * MEBIBYTE)


def test_a_handler_that_jumps_out_of_mmap(h, lives):
    assert h.profile(f"{lives} jump").only.figures("hoard")[1] == 1000


def test_mlockall_does_not_pin_the_ledgers_room(h, lives):
    if h.w.run(f"{lives} lock_memory").returncode == 77 or os.geteuid() != 0:
        skip_for_lack_of("the right to lock so much address space")
    assert int(re.search(rb"\d+", h.profile(f"{lives} lock_memory").stdout)[0]) < 64 * 1024


@pytest.mark.parametrize("way", ["daemon", "quick_exit", "exit_group", "fexecve /bin/true"])
def test_an_end_by_its_own_will_is_no_kill(h, lives, way):
    assert h.profile(f"{lives} {way}")["profile"]["killed_count"] == 0


def test_go_is_named_and_not_taken_for_killed(h):
    process = h.profile(f"{GO} version", EXACT).only
    assert process["state"] == "STATE_ENDED" and "Go's own allocator" in process["warnings"][0]
