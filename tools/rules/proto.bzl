"""From a .proto file to a descriptor set, protobuf-c messages and typed libs/rpc bindings."""

load(":c.bzl", "c_library")

_ProtoInfo = provider("A .proto file's import closure.", fields = ["files", "roots"])

def _protoc_impl(ctx):
    source = ctx.file.src
    root = source.path[:-len(ctx.attr.import_path)]
    deps = [dep[_ProtoInfo] for dep in ctx.attr.deps]
    files = depset([source], transitive = [dep.files for dep in deps])
    roots = depset([root], transitive = [dep.roots for dep in deps])

    stem = ctx.attr.import_path.removesuffix(".proto")
    messages = [ctx.actions.declare_file(stem + suffix) for suffix in (".pb-c.c", ".pb-c.h")]
    bindings = [ctx.actions.declare_file(stem + suffix) for suffix in (".rpc.c", ".rpc.h")]
    descriptors = ctx.actions.declare_file(stem + ".binpb")

    arguments = ctx.actions.args()
    arguments.add_all(roots, format_each = "--proto_path=%s")
    arguments.add("--plugin=protoc-gen-c=/usr/bin/protoc-gen-c")
    arguments.add(messages[0].path[:-len(stem + ".pb-c.c")], format = "--c_out=%s")
    arguments.add(descriptors, format = "--descriptor_set_out=%s")
    arguments.add_all(["--include_imports", source])
    ctx.actions.run(
        executable = "/usr/bin/protoc",
        arguments = [arguments],
        inputs = files,
        outputs = messages + [descriptors],
        mnemonic = "Protoc",
    )
    ctx.actions.run(
        executable = "/usr/bin/python3",
        arguments = [file.path for file in [ctx.file._generator, descriptors] + bindings],
        inputs = [ctx.file._generator, descriptors],
        outputs = bindings,
        mnemonic = "GenerateRpc",
    )
    return [
        _ProtoInfo(files = files, roots = roots),
        DefaultInfo(files = depset([descriptors])),
        OutputGroupInfo(
            sources = [messages[0], bindings[0]],
            headers = [messages[1], bindings[1]],
        ),
    ]

_protoc = rule(
    implementation = _protoc_impl,
    attrs = {
        "deps": attr.label_list(providers = [_ProtoInfo]),
        "import_path": attr.string(mandatory = True),
        "src": attr.label(allow_single_file = [".proto"], mandatory = True),
        "_generator": attr.label(default = ":generate_rpc.py", allow_single_file = True),
    },
)

def c_proto_library(name, src, import_path = None, deps = [], **kwargs):
    """Defines the library NAME and the descriptor set NAME_descriptors.

    For kiln/x/v1/x.proto the library's headers are "kiln/x/v1/x.pb-c.h" (messages) and
    "kiln/x/v1/x.rpc.h" (services).

    Args:
      name: the library's name.
      src: the .proto file.
      import_path: the path that imports know the file by; by default `src`.
      deps: the c_proto_library targets that it imports.
      **kwargs: common attributes, such as visibility.
    """
    _protoc(
        name = name + "_descriptors",
        src = src,
        import_path = import_path or src,
        deps = [dep + "_descriptors" for dep in deps],
        **kwargs
    )
    for group in ("sources", "headers"):
        native.filegroup(
            name = "{}_{}".format(name, group),
            srcs = [name + "_descriptors"],
            output_group = group,
            **kwargs
        )
    c_library(
        name = name,
        srcs = [name + "_sources"],
        hdrs = [name + "_headers"],
        includes = ["."],
        deps = deps + ["//libs/rpc:core"],
        **kwargs
    )
