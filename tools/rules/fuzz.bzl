"""libFuzzer programs. Bazel's toolchain is gcc, so these rules call clang themselves."""

load(":c.bzl", "C_DIALECT")

# Bazel 7 has it built in, and the workspace loads nothing from the network.
_CcInfo = CcInfo  # buildifier: disable=native-cc-info

_SANITIZERS = "address,undefined"
_ObjectsInfo = provider("A library's objects for fuzzing, with those of its deps.", fields = ["files"])

def _compile_impl(target, ctx):
    context = target[_CcInfo].compilation_context
    objects = []
    for source in ctx.rule.files.srcs:
        if source.extension != "c":
            continue
        objects.append(ctx.actions.declare_file("_fuzz/{}/{}.o".format(ctx.label.name, source.basename)))
        arguments = ctx.actions.args()
        arguments.add_all(C_DIALECT + ["-O1", "-gline-tables-only", "-w", "-fno-sanitize-recover=all"])
        arguments.add("-fsanitize=fuzzer-no-link," + _SANITIZERS)
        arguments.add_all(context.quote_includes, before_each = "-iquote")
        arguments.add_all(context.system_includes, before_each = "-isystem")
        arguments.add_all(["-c", source, "-o", objects[-1]])
        ctx.actions.run(
            executable = "/usr/bin/clang",
            arguments = [arguments],
            inputs = depset([source], transitive = [context.headers]),
            outputs = objects[-1:],
            mnemonic = "FuzzCompile",
        )
    below = [dep[_ObjectsInfo].files for dep in ctx.rule.attr.deps]
    return _ObjectsInfo(files = depset(objects, transitive = below))

_compile = aspect(implementation = _compile_impl, attr_aspects = ["deps"])

def _c_fuzzer_impl(ctx):
    program = ctx.actions.declare_file(ctx.label.name)
    objects = ctx.attr.library[_ObjectsInfo].files
    arguments = ctx.actions.args()
    arguments.add_all(["-fsanitize=fuzzer," + _SANITIZERS, "-o", program])
    arguments.add_all(objects)
    for library in ctx.attr.library[_CcInfo].linking_context.linker_inputs.to_list():
        arguments.add_all(library.user_link_flags)
    ctx.actions.run(
        executable = "/usr/bin/clang",
        arguments = [arguments],
        inputs = objects,
        outputs = [program],
        mnemonic = "FuzzLink",
        use_default_shell_env = True,
    )
    return DefaultInfo(executable = program)

c_fuzzer = rule(
    doc = "A c_library that defines LLVMFuzzerTestOneInput, as a program with ASan and UBSan.",
    implementation = _c_fuzzer_impl,
    attrs = {"library": attr.label(aspects = [_compile], providers = [_CcInfo], mandatory = True)},
    executable = True,
)
