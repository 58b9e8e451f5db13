"""nvcc, whose whole run is one action."""

import os
import re

import pytest
from harness import PATIENT_REMOTE, only_in_full
from machine import toolchain

KERNEL = "__global__ void k(int *p) { *p = 1; }"
PTX = (".version 8.0", ".target sm_75", ".address_size 64", ".visible .entry f() { ret; }")


def needs_cuda(test):
    return only_in_full(pytest.mark.usefixtures("cuda")(test))


@pytest.fixture
def cuda(w):
    w.env["PATH"] += f":{toolchain('cuda')}"


def made(w, command, output, **options):
    """The file, without the process id in the names of nvcc's temporary files."""
    effect = w.effect(command, **options)
    assert effect.status == 0, effect.stderr
    return re.sub(rb"tmpxft_[0-9a-f]{8}", b"tmpxft", effect.files[output][2])


def cached(w, command, output, **options):
    bare = made(w, command, output, **options)
    for outcome in ("miss", "hit"):
        assert made(w, f"kiln-cc {command}", output, **options) == bare
        assert w.counts() == {outcome: 1}, w.why()["causes"]
        w.zero()
    return bare


@needs_cuda
def test_an_edit_for_the_host_alone_misses(w):
    command = "nvcc -MD -c k.cu -o k.o"
    # With no kernel, ptxas makes temporary files of its own.
    w.write("k.cu", "#ifndef __CUDA_ARCH__", '#include "host.h"', "#endif")
    for word in ("ONE", "TWO"):
        w.write("host.h", f'char s[] = "PAY{word}";')
        assert f"PAY{word}".encode() in cached(w, command, "k.o")
    w.must(f"kiln-cc {command}", env={"JOB": "2"})
    assert w.counts() == {"hit": 1} and "host.h" in (w / "k.d").read_text()


@needs_cuda
def test_a_build_has_one_action_for_it_and_shares_that(w, store):
    w.write("k.cu", KERNEL)
    w.env |= {"KILN_REMOTE": store.url} | PATIENT_REMOTE
    for outcome in ("miss", "hit"):
        made(w, "kiln build -- nvcc -t 2 -dc k.cu", "k.o")
        assert w.counts() == {outcome: 1}, w.why()["causes"]
        w.kiln("cache flush")
        w.kiln("cache clear")
        w.zero()


@needs_cuda
def test_a_line_table_has_the_mtime_of_a_source(w):
    w.write("k.cu", KERNEL)
    files = set()
    for mtime in (1000, 2000):
        os.utime(w / "k.cu", (mtime, mtime))
        files.add(cached(w, "nvcc -lineinfo -cubin k.cu", "k.cubin"))
    assert len(files) == 2


@needs_cuda
def test_its_shell_expands_a_variable_in_a_flag(w):
    w.write("k.cu", "int n = N;")
    command = "nvcc -E -Xcompiler -DN=$KNOB k.cu -o k.ii"
    for knob in ("1", "2"):
        assert f"n = {knob};".encode() in cached(w, command, "k.ii", env={"KNOB": knob})


@needs_cuda
def test_flags_from_a_variable(w):
    w.write("k.ptx", *PTX)
    flags = ({"NVCC_APPEND_FLAGS": f"-arch=sm_{number}"} for number in (75, 80))
    assert len({cached(w, "nvcc -cubin k.ptx", "k.cubin", env=env) for env in flags}) == 2


@needs_cuda
@pytest.mark.parametrize(
    "flags", ["--time=-", "--time=k.csv", "-Xptxas -v", "-Xptxas --compiler-stats=time"]
)
def test_it_is_uncached_if_it_reports_its_time(w, flags):
    w.write("k.ptx", *PTX)
    w.must("kiln-cc nvcc -cubin k.ptx", env={"NVCC_APPEND_FLAGS": flags})
    assert w.counts() == {"self_profile": 1}


@needs_cuda
def test_a_time_macro_in_device_code(w):
    w.write("k.cu", "#ifdef __CUDA_ARCH__", "__device__ char s[] = __TIME__;", "#endif")
    w.must("kiln-cc nvcc -ptx k.cu")
    assert w.counts() == {"time_macros": 1}


def test_a_script_of_that_name_is_cached_only_for_the_tools_that_it_runs(w):
    w.write("k.c", "int n;")
    w.script("nvcc", 'case $1 in -c) gcc "$@" ;; *) echo "$@" ;; esac')
    w.uncached("./nvcc k.c", "unsupported_tool")
    w.cached("./nvcc -c k.c")
