load("//tools/rules:proto.bzl", "c_proto_library")

package(default_visibility = ["//visibility:public"])

exports_files(glob(["**/*.proto"]))

filegroup(
    name = "all_sources",
    srcs = glob(["**/*.proto"]),
)

filegroup(
    name = "sources",
    srcs = glob(["kiln/**/*.proto"]),
)

c_proto_library(
    name = "cache",
    src = "kiln/cache/v1/cache.proto",
)

c_proto_library(
    name = "archive",
    src = "kiln/cache/v1/archive.proto",
)

c_proto_library(
    name = "service",
    src = "kiln/service/v1/service.proto",
)

c_proto_library(
    name = "grpc_health",
    src = "@grpc_proto//:grpc/health/v1/health.proto",
    import_path = "grpc/health/v1/health.proto",
)

[
    c_proto_library(
        name = "grpc_reflection_" + version,
        src = "@grpc_proto//:grpc/reflection/{}/reflection.proto".format(version),
        import_path = "grpc/reflection/{}/reflection.proto".format(version),
    )
    for version in ("v1", "v1alpha")
]

c_proto_library(
    name = "store",
    src = "kiln/store/v1/store.proto",
    deps = [":service"],
)

c_proto_library(
    name = "symbols",
    src = "kiln/trace/v1/symbols.proto",
)

c_proto_library(
    name = "build",
    src = "kiln/trace/v1/build.proto",
    deps = [":cache"],
)

c_proto_library(
    name = "run",
    src = "kiln/trace/v1/run.proto",
    deps = [":build"],
)

c_proto_library(
    name = "trace",
    src = "kiln/trace/v1/trace.proto",
    deps = [":run"],
)

c_proto_library(
    name = "remote_execution",
    src = "build/bazel/remote/execution/v2/remote_execution.proto",
)

c_proto_library(
    name = "bytestream",
    src = "google/bytestream/bytestream.proto",
)

c_proto_library(
    name = "heap",
    src = "kiln/heap/v1/heap.proto",
)

c_proto_library(
    name = "gpu",
    src = "kiln/gpu/v1/gpu.proto",
)

c_proto_library(
    name = "gateway",
    src = "kiln/gateway/v1/gateway.proto",
    deps = [
        ":cache",
        ":gpu",
        ":heap",
        ":service",
        ":store",
        ":trace",
    ],
)
