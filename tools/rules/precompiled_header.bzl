"""A header that gcc compiles once, for all the C++ files that are compiled with the same options."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

# Bazel 7 has them built in, and the workspace loads nothing from the network.
_CcInfo = CcInfo  # buildifier: disable=native-cc-info
_cc = cc_common  # buildifier: disable=native-cc-common

def _precompiled_header_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = _cc.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    variables = _cc.create_compile_variables(
        feature_configuration = features,
        cc_toolchain = toolchain,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.options,
    )
    options = _cc.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = variables,
    )
    empty, includes, compiled = [
        ctx.actions.declare_file(ctx.label.name + suffix)
        for suffix in (".hh", "_includes.hh", ".hh.gch")
    ]
    ctx.actions.write(empty, "")
    ctx.actions.write(includes, "".join(["#include <{}>\n".format(it) for it in ctx.attr.headers]))
    ctx.actions.run(
        executable = toolchain.compiler_executable,
        arguments = options + ["-x", "c++-header", includes.path, "-o", compiled.path],
        inputs = [includes],
        outputs = [compiled],
        mnemonic = "PrecompileHeader",
        use_default_shell_env = True,
    )
    return _CcInfo(compilation_context = _cc.create_compilation_context(headers = depset([empty, compiled])))

precompiled_header = rule(
    doc = """The system's `headers`, for a target that depends on this and has `-include NAME.hh`.

    That file is empty, and gcc reads NAME.hh.gch in its place if the options agree. So a source
    still has to include what it uses, and clang-tidy reads no more than that.""",
    implementation = _precompiled_header_impl,
    attrs = {
        "headers": attr.string_list(mandatory = True),
        "options": attr.string_list(mandatory = True),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
