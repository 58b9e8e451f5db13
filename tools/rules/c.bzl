"""The C rules of the project. Only this file names Bazel's own cc_* rules."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

_WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wshadow", "-Wformat=2", "-Wno-unused-parameter"]
C_DIALECT = ["-std=gnu17", "-D_GNU_SOURCE"]
C_OPTIONS = _WARNINGS + C_DIALECT + ["-Wmissing-prototypes", "-Wvla"]
_CXX_OPTIONS = _WARNINGS + ["-std=gnu++17", "-Wno-missing-field-initializers"]

# The tests' own speed is of no interest, and googletest compiles slowly when optimized.
TEST_OPTIONS = _CXX_OPTIONS + ["-O0", "-U_FORTIFY_SOURCE"]
_PRECOMPILED = ["-include", "tools/system/test_headers.hh"]

def c_library(name, copts = [], **kwargs):
    cc_library(name = name, copts = C_OPTIONS + copts, linkstatic = True, **kwargs)

def c_binary(name, **kwargs):
    cc_binary(name = name, copts = C_OPTIONS, **kwargs)

def c_test(name, deps, size = "small", **kwargs):
    """A googletest program, built from NAME.cc."""
    cc_test(
        name = name,
        srcs = [name + ".cc"],
        copts = TEST_OPTIONS + _PRECOMPILED,
        deps = deps + ["//tools/system:googletest", "//tools/system:test_headers"],
        size = size,
        **kwargs
    )

def c_check_program(name, deps, **kwargs):
    """Tests with a main of their own, as a program that needs only the C library."""
    cc_test(
        name = name,
        copts = TEST_OPTIONS + _PRECOMPILED,
        deps = deps + ["//tools/system:test_headers"],
        # These come before the libraries' own, which then find nothing left to give.
        linkopts = ["-lgtest", "-l:libstdc++.a", "-l:libcrypto.a", "-static-libgcc", "-Wl,--as-needed"],
        **kwargs
    )

def embedded_library(name, srcs, hdrs, copts = []):
    """A shared library for other programs to preload, as the C constant `struct span NAME`.

    It is built the same way in every configuration: for glibc, and without sanitizers.

    Args:
      name: the target's, and the constant's.
      srcs: all of its C files; it links no library of ours.
      hdrs: all the headers that they include.
      copts: for the compiler.
    """
    _embed(name, srcs + hdrs, " ".join([_link_for_preloading(srcs), "-s"] + copts))

def shared_library(name, srcs, hdrs, linkopts, **kwargs):
    """The file NAME.so, built as an embedded_library is.

    Args:
      name: the target's.
      srcs: all of its C files.
      hdrs: all the headers that they include.
      linkopts: for the linker.
      **kwargs: common attributes, such as visibility.
    """
    native.genrule(
        name = name,
        srcs = srcs + hdrs,
        outs = [name + ".so"],
        cmd = " ".join([_link_for_preloading(srcs), "-o $@ -Wl,-soname,{}.so".format(name)] + linkopts),
        toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
        **kwargs
    )

def _link_for_preloading(srcs):
    options = C_OPTIONS + ["-O2", "-shared", "-fPIC", "-fvisibility=hidden"]

    # The C library's headers promise that paths are never NULL. Its callers do not.
    options += ["-fno-delete-null-pointer-checks", "-Wno-nonnull-compare"]

    # What is unused must go, lest it ask for a newer glibc than an old toolchain brings.
    options += ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections,-z,now"]
    sources = " ".join(["$(locations {})".format(src) for src in srcs])
    return "$(CC) {} -I. {}".format(" ".join(options), sources)

def embedded_bpf(name, src, hdrs):
    """An object file of eBPF programs for libbpf, as the C constant `struct span NAME`.

    Args:
      name: the target's, and the constant's.
      src: its C file.
      hdrs: all of our headers that it includes.
    """
    options = _WARNINGS + ["-std=gnu17", "-target bpf", "-ffreestanding", "-O2", "-c"]

    # libbpf learns the maps from the debug info.
    options += ["-g", "-fdebug-compilation-dir=."]

    # For this target, clang does not know where <asm/types.h> is.
    options.append("-idirafter /usr/include/$$($(CC) -print-multiarch)")
    _embed(name, [src] + hdrs, "clang {} -I. $(location {})".format(" ".join(options), src))

def embedded_file(name, src):
    """A file, as the C constant `struct span NAME`."""
    _embed(name, [src], "copy() {{ cat $(location {}) >$$2; }}; copy".format(src))

def embedded_shader(name, src):
    """A shader in GLSL, as SPIR-V in the C constant `struct span NAME`."""
    _embed(name, [src], "glslangValidator --quiet --target-env vulkan1.2 $(location {})".format(src))

def _embed(name, inputs, compile):
    native.genrule(
        name = name + "_source",
        srcs = inputs,
        outs = [name + ".c"],
        cmd = """
            {compile} -o $@.bin
            {{
                echo '#include "libs/base/buffer.h"'
                echo '_Alignas(8) static const unsigned char bytes[] = {{'
                od -An -v -tu1 $@.bin | sed 's/[0-9]\\+/&,/g'
                echo '}}; const struct span {name} = {{bytes, sizeof(bytes)}};'
            }} >$@
            rm $@.bin
        """.format(name = name, compile = compile),
        toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
    )
    c_library(name = name, srcs = [name + ".c"], deps = ["//libs/base"])

def _musl_transition_impl(settings, _attr):
    if "-fsanitize=address,undefined" in settings["//command_line_option:copt"]:
        return {}
    copts, linkopts = [
        [option for option in settings["//command_line_option:" + name] if option != "-fsanitize=thread"]
        for name in ("copt", "linkopt")
    ]
    specs = "-specs=/usr/lib/{}-linux-musl/musl-gcc.specs".format(_machine(settings))
    return {
        "//command_line_option:copt": copts + [
            specs,
            # The kernel's headers and header-only libraries, after all of musl's.
            "-idirafter/usr/include/{}-linux-gnu".format(_machine(settings)),
            "-idirafter/usr/include",
        ],
        "//command_line_option:linkopt": linkopts + [
            specs,
            "-static",
            # A step's seccomp filter knows the launcher by this address: see observer/filter.c.
            "-Wl,-Ttext-segment=0x3b000000",
        ],
    }

def _machine(settings):
    cpu = settings["//command_line_option:cpu"]
    return "x86_64" if cpu == "k8" else cpu

_musl_transition = transition(
    implementation = _musl_transition_impl,
    inputs = ["//command_line_option:" + option for option in ("copt", "cpu", "linkopt")],
    outputs = ["//command_line_option:copt", "//command_line_option:linkopt"],
)

def _static_program_impl(ctx):
    program = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = program, target_file = ctx.executable.binary, is_executable = True)
    return DefaultInfo(executable = program)

static_program = rule(
    doc = """A c_binary and all of its libraries, built again as a static program on musl.

    Under --config=sanitize it is the plain binary, since the sanitizers need glibc. Under
    --config=thread it is built as ever: such a program has one thread.""",
    implementation = _static_program_impl,
    attrs = {"binary": attr.label(cfg = _musl_transition, executable = True, mandatory = True)},
    executable = True,
)
