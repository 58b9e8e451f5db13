"""clang-tidy as an action for each source file, so that only what a change touches is read again.

`bazel build --config=tidy //...` applies it, and --config=tidy-deep has the analyzer search further.
"""

load(":c.bzl", "C_OPTIONS")

# Bazel 7 has it built in, and the workspace loads nothing from the network.
_CcInfo = CcInfo  # buildifier: disable=native-cc-info

# The analyzer's usual 225,000 steps for each function take too long on two cores.
_BRIEF_SEARCH = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=4000"]

# Of what the toolchain adds, these change what the system's headers declare.
_TOOLCHAIN_OPTIONS = ["-O2", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=1"]

# clang-tidy walks all of googletest and libstdc++ for each test. This leaves out the templates that
# the file does not use, which saves a quarter of the time.
_CXX_OPTIONS = ["-fdelayed-template-parsing"]

def loose_c_sources(name, srcs):
    """Has clang-tidy read sources that a test or a script compiles, and Bazel does not.

    Args:
      name: the target's.
      srcs: the sources, the headers that they include, and the .clang-tidy files beside them.
    """
    native.filegroup(name = name, srcs = srcs, tags = ["loose-c-sources"])

def _options_for(rule, source):
    if hasattr(rule.attr, "copts"):
        return rule.attr.copts
    if source.extension == "cc":
        return ["-std=gnu++17", "-Wall", "-Wextra", "-Wshadow", "-Wno-unused-parameter"]
    return C_OPTIONS

def _clang_tidy_impl(_target, ctx):
    rule = ctx.rule

    # A genrule compiles the embedded libraries and the eBPF programs.
    if not (rule.kind.startswith("cc_") or rule.kind == "genrule" or "loose-c-sources" in rule.attr.tags):
        return []
    files = rule.files.srcs + getattr(rule.files, "hdrs", [])
    sources = [file for file in files if file.extension in ("c", "cc")]
    contexts = [dep[_CcInfo].compilation_context for dep in getattr(rule.attr, "deps", [])]
    others = depset(
        [ctx.file._config] + [file for file in files if file not in sources],
        transitive = [context.headers for context in contexts],
    )
    includes = depset(transitive = [context.system_includes for context in contexts])

    marks = []
    for source in sources:
        if not source.is_source:
            continue
        marks.append(ctx.actions.declare_file(
            "_tidy/{}/{}/{}.passed".format(ctx.attr.search, ctx.label.name, source.path),
        ))
        arguments = ctx.actions.args()
        arguments.add_all([marks[-1], source, "--", "-iquote", ".", "-iquote", ctx.bin_dir.path])
        arguments.add_all(includes, before_each = "-isystem")
        arguments.add_all(_TOOLCHAIN_OPTIONS + _options_for(rule, source))
        arguments.add_all(_CXX_OPTIONS if source.extension == "cc" else [])
        arguments.add_all(_BRIEF_SEARCH if ctx.attr.search == "brief" else [])
        ctx.actions.run_shell(
            command = '/usr/bin/clang-tidy --quiet "${@:2}" >"$1" 2>&1 || { cat "$1" >&2; exit 1; }',
            arguments = [arguments],
            inputs = depset([source], transitive = [others]),
            outputs = marks[-1:],
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.path,
        )
    return [OutputGroupInfo(clang_tidy = marks)]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "search": attr.string(default = "brief", values = ["brief", "deep"]),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    },
)
