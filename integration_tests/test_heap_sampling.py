"""What the preloaded library counts, against programs whose allocations are known."""

import re
import statistics

import pytest
from harness import FULL, not_sanitized, shares_indexes
from heap_harness import EXACT, LIBRARIES, MEBIBYTE, SOURCES, known_bytes, names
from machine import rust_bin

pytestmark = shares_indexes

ALLOCATORS = {
    "glibc": "",
    "jemalloc": f"{LIBRARIES}/libjemalloc.so.2",
    "tcmalloc": f"{LIBRARIES}/libtcmalloc_minimal.so.4",
    "mimalloc": f"{LIBRARIES}/libmimalloc.so.2",
}
MEASURES = "allocated", "retained", "peak"


def test_every_allocation_of_c_is_exact(h, cc):
    process = h.profile(h.build("known.c", compiler=cc)).only
    process.assert_whole()
    expected = known_bytes(1)
    assert {name: process.figures(name) for name in expected} == expected
    assert [process[f"{m}_bytes"] for m in MEASURES] == list(map(sum, zip(*expected.values())))
    assert [process[f"{m}_error_bytes"] for m in MEASURES] == [0, 0, 0]
    counts = [process[f"{m}_count"] for m in ("allocated", "freed", "retained")]
    assert counts == [6041, 5041, 1000]
    assert process["freed_bytes"] == process["allocated_bytes"] - 10**6
    assert names(process["stacks"][0])[:2] == ["planted_leak", "main"]
    assert all(names(stack)[-1] == "_start" for stack in process["stacks"])
    assert process["state"] == "STATE_EXITED"


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_it_is_in_front_of_the_programs_allocator(h, allocator):
    flags = f"-Wl,--no-as-needed {ALLOCATORS[allocator]}"
    process = h.profile(h.build("known.c", flags)).only
    for name, (allocated, retained, _) in known_bytes(1).items():
        assert process.figures(name)[:2] == (allocated, retained), name
    process = h.profile(h.build("known.cc", flags)).only
    assert process.figures("shop::operators()")[:2] == (12 * 1024, 0)
    assert process.under("shop::operators()", "allocated_count") == 12
    assert names(process["stacks"][0])[:2] == ["shop::planted_leak(long)", "main"]
    assert process["stacks"][0]["retained_bytes"] == 10**6


@not_sanitized  # a sanitized kiln takes no preloaded allocator
def test_an_allocator_that_is_preloaded_too_is_the_one_in_use(h):
    env = {"LD_PRELOAD": ALLOCATORS["jemalloc"], "MALLOC_CONF": "stats_print:true"}
    program = h.build("known.c")
    profile = h.profile(f"env MALLOC_CONF={env.pop('MALLOC_CONF')} {program} 3", env=env)
    assert profile.only.figures("planted_leak")[1] == 3 * 10**6
    assert int(re.search(r"^Allocated: (\d+)", profile.stderr, re.M)[1]) > 3 * 10**6


def test_every_allocation_of_rust_is_exact(h):
    process = h.profile(h.build("known.rs")).only
    assert process.figures("known::planted_leak")[:2] == (10**6, 10**6)
    assert process.figures("known::churn")[:2] == (800000, 0)
    assert "known::planted_leak" in names(process["stacks"][0])


@pytest.mark.parametrize(
    "source, leak",
    [
        ("known.c", "planted_leak"),
        ("known.cc", "shop::planted_leak(long)"),
        ("known.rs", "known::planted_leak"),
    ],
)
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_samples_are_within_their_stated_error(h, source, leak, allocator):
    command = f"env LD_PRELOAD={h.library}:{ALLOCATORS[allocator]} {h.build(source)} 100"
    exact = h.profile(command).only
    sampled = h.profile(command, "--seed 7").only
    assert sampled["sample_bytes"] == 512 * 1024
    for measure in MEASURES:
        error = sampled[f"{measure}_error_bytes"]
        assert abs(sampled[f"{measure}_bytes"] - exact[f"{measure}_bytes"]) <= error
        assert error < 0.3 * exact[f"{measure}_bytes"]
    top = sampled["stacks"][0]
    assert (
        leak in names(top) and abs(top["retained_bytes"] - 10**8) <= top["retained_error_bytes"]
    )


def test_samples_have_no_bias_and_vary_as_much_as_is_stated(h):
    """Sizes from far below the mean to above it, and blocks that realloc grows."""
    count = 400 if FULL else 100
    program = h.build("known.c")
    script = f"for i in $(seq {count}); do KILN_HEAP_SEED=$i {program} & done; wait"
    processes = h.profile(
        f"sh -c '{script}'", "--sample-bytes 32K", view=f"--program {program.name}"
    ).processes
    assert len(processes) == count
    for name, (allocated, _, _) in known_bytes(1).items():
        found = [
            p.figures(name)[0] + (p.figures("grown_here")[0] if name == "born_here" else 0)
            for p in processes
        ]
        assert (
            abs(statistics.mean(found) - allocated) < 4 * statistics.stdev(found) / count**0.5
        ), name
    counts = [process.under("churn", "allocated_count") for process in processes]
    assert abs(statistics.mean(counts) - 5000) < 4 * statistics.stdev(counts) / count**0.5
    spread = statistics.stdev(process["allocated_bytes"] for process in processes)
    stated = statistics.mean(process["allocated_error_bytes"] for process in processes)
    assert 2.8 < stated / spread < 4.5


def test_a_seed_repeats_the_samples(h):
    def allocated(flags):
        return h.profile(f"{h.build('known.c')} 20", f"--sample-bytes 4K {flags}").only[
            "allocated_bytes"
        ]

    assert allocated("--seed 1") == allocated("--seed 1") != allocated("--seed 2")


def test_threads_are_counted_together(h):
    process = h.profile(f"{h.build('hazards.c')} threads").only
    assert process.figures("wander")[:2] == (8000 * 50, 0)
    assert process.figures("child_leak")[:2] == (8000 * 7777, 8000 * 7777)


def test_lifetimes_and_a_realloc_that_keeps_its_stack_and_age(h):
    process = h.profile(h.build("known.c")).only
    grown = process.stack_of(50110)
    assert names(grown)[0] == "born_here" and process.figures("grown_here") == (0, 0, 0)
    assert (grown["allocated_count"], grown["freed_count"]) == (3, 3)
    # It was born before a sleep of 30 ms, and grown after it.
    assert sum(grown["lifetime_counts"][:4]) == 0 and sum(grown["lifetime_counts"]) == 1
    assert sum(process.stack_of(3 * 10**6)["lifetime_counts"][4:]) == 30
    brief = process.stack_of(1500000)["lifetime_counts"]
    assert len(brief) == 9 and sum(brief) == 5000 and sum(brief[:2]) > 4500
    assert process.stack_of(10**6)["lifetime_counts"] == [0] * 9


def test_the_peak_and_the_timeline(h):
    profile = h.profile(h.build("known.c"), view="--by peak")
    process = profile.only
    assert names(process["stacks"][0])[0] == "spike" and process["stacks"][0]["peak_count"] == 30
    assert names(h.top("--by allocated").only["stacks"][1])[0] == "churn"
    timeline = process["timeline"]
    assert max(point["retained_bytes"] for point in timeline) == process["peak_bytes"]
    assert (timeline[-1]["retained_bytes"], timeline[-1]["mapped_bytes"]) == (
        10**6,
        11 * MEBIBYTE,
    )
    high = [
        point["time_ns"] for point in timeline if point["retained_bytes"] == process["peak_bytes"]
    ]
    step = timeline[1]["time_ns"]
    assert (
        high[0] <= process["peak_ns"] < high[0] + step and high[-1] + step - high[0] >= 30 * 10**6
    )
    assert process["peak_ns"] + 30 * 10**6 <= process["duration_ns"]


def test_mappings_are_counted_apart(h):
    process = h.profile(h.build("known.c"), "").only
    assert [process[f"mapped_{m}_bytes"] // MEBIBYTE for m in MEASURES] == [18, 11, 12]
    (stack,) = process["mapped_stacks"]
    assert names(stack)[:2] == ["mappings", "main"] and stack["retained_error_bytes"] == 0
    assert process.figures("mappings") == (0, 0, 0)


def test_inlined_calls_have_frames_with_files_and_lines(h):
    h.profile(h.build("known.c"))
    frames = h.top("--expand-frames").only["stacks"][0]["frames"]
    lines = (SOURCES / "known.c").read_text().splitlines()
    assert [(f["function"], f["is_inlined"]) for f in frames[:2]] == [
        ("leak_one", True),
        ("planted_leak", False),
    ]
    assert frames[0]["file"].endswith("known.c") and "the leak" in lines[frames[0]["line"] - 1]
    assert re.search(r"leak_one at \S+known.c:\d+ \(inlined\)", h.text("top --expand-frames"))
    assert "leak_one" not in h.text("top")


@pytest.mark.parametrize("sampling", [EXACT, "", "--sample-bytes 1G"])
def test_a_giant_allocation_is_logged_and_fails(h, sampling):
    program = h.build("hazards.c")
    profile = h.profile(f"{program} giant", f"--max-allocation 1M {sampling}")
    assert profile.only["refused_count"] == profile["profile"]["refused_count"] == 6
    assert profile.only.under("giant", "allocated_bytes", "refused_stacks") == 9 * MEBIBYTE + 3
    assert f"refused an allocation of {MEBIBYTE + 1} bytes" in profile.stderr
    address = re.search(rf"kiln-heap:   {program}\+(0x\w+)", profile.stderr)[1]
    assert h.w.must(f"addr2line -f -e {program} {address}").stdout.split()[0] == b"giant"
    assert re.search(r"refused in 6 allocations over the limit\n +giant\n +main", profile.stderr)


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_a_giant_new_throws(h, allocator):
    program = h.build("known.cc", f"-Wl,--no-as-needed {ALLOCATORS[allocator]}")
    process = h.profile(f"{program} 1 {2 * MEBIBYTE}", "--max-allocation 1M").only
    assert process["refused_count"] == 2
    assert all(names(stack)[0].startswith("shop::throws") for stack in process["refused_stacks"])
    assert h.run(f"run -- {program} 1 {2 * MEBIBYTE}").returncode == 1


def test_a_full_ledger_keeps_its_totals(h):
    process = h.profile(
        f"{h.build('hazards.c')} many_stacks 12", f"{EXACT} --max-ledger-size 64K"
    ).only
    assert (process["allocated_bytes"], process["allocated_count"]) == (40960, 4096)
    assert 30000 < process.under("[no stack]", "allocated_bytes") < 40960
    assert "--max-ledger-size" in process["warnings"][0]


def test_the_peak_of_a_real_compile_is_heaptracks(h):
    # Instantiating the templates would take most of the time.
    use = ['bool f(char *s) { return std::regex_match(s, std::regex("a+")); }'] * FULL
    h.w.write("big.cc", "#include <regex>", *use)
    command = "clang++ -c big.cc"
    h.w.must(f"heaptrack -o peer {command}")
    report = h.w.must(f"heaptrack_print -p0 -a0 -T0 {next(h.w.dir.glob('peer.*'))}").stdout.decode()
    peer = float(re.search(r"peak heap memory consumption: ([\d.]+)M", report)[1]) * 1e6
    exact, dense, usual = (
        h.profile(command, flags, view="--limit 1").only
        for flags in (EXACT, "--sample-bytes 16K", "")
    )
    assert abs(exact["peak_bytes"] / peer - 1) < 0.01
    assert abs(dense["peak_bytes"] / peer - 1) < 0.15
    # Twice the stated error, as no seed fixes these samples.
    assert abs(usual["peak_bytes"] - peer) < 2 * usual["peak_error_bytes"]


UNSEEN = {
    "static": ("known.c", "-static", "COVERAGE_STATIC", "static program"),
    "static-pie": ("known.c", "-static-pie", "COVERAGE_STATIC", "static program"),
    "jemalloc inside": (
        "known.c",
        f"{LIBRARIES}/libjemalloc_pic.a -lm -s",
        "COVERAGE_OWN_ALLOCATOR",
        "own allocator",
    ),
    "rust's own": ("known.rs", "--cfg own_allocator", "COVERAGE_OWN_ALLOCATOR", "(_rjem_malloc)"),
    "sanitized": ("known.cc", "-fsanitize=address", "COVERAGE_SANITIZED", "a sanitizer's"),
}


@pytest.mark.parametrize("kind", UNSEEN)
def test_a_program_that_cannot_be_seen_into_is_named(h, kind):
    source, flags, coverage, words = UNSEEN[kind]
    program = h.build(source, flags)
    spawn = f"import os; os.wait() if os.posix_spawn('{program}', ['it'], os.environ) else 0"
    for command in program, f"sh -c '{program} && true'", f'python3 -c "{spawn}"':
        # The C library's own few allocations are then not sampled by chance.
        profile = h.profile(command, "--seed 1", env={"ASAN_OPTIONS": "detect_leaks=0"})
        process = profile.of(program)
        assert process["coverage"] == coverage and words in process["warnings"][0]
        assert profile["profile"]["unseen_programs"] == [program.name]
        assert words in profile.stderr and "ld.so" not in profile.stderr
    text = h.text(f"top --program {program.name}")
    assert words in text and "Heap:" not in text
    assert words in h.error(f"export --program {program.name} --format svg")


def test_rustc_is_named_or_seen(h):
    h.w.write("a.rs", "pub fn a() {}")
    process = h.profile(f"{rust_bin()}/rustc --crate-type lib a.rs", "").of("rustc")
    has_own = b" T malloc" in h.w.must(f"nm -D {process['program']}").stdout
    assert process["coverage"] == ("COVERAGE_OWN_ALLOCATOR" if has_own else "COVERAGE_FULL")
    assert has_own or process["allocated_bytes"] > MEBIBYTE


def test_a_stripped_program_that_only_maps_is_suspected(h):
    process = h.profile(f"{h.build('known.rs', '--cfg own_allocator -Cstrip=symbols')} 20", "").only
    assert "may have its own allocator" in process["warnings"][0]
