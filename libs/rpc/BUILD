load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//visibility:public"])

# Server and client. Generated bindings depend on this.
c_library(
    name = "core",
    srcs = [
        "call.c",
        "call.h",
        "client.c",
        "server.c",
        "transport.c",
        "transport.h",
    ],
    hdrs = [
        "client.h",
        "method.h",
        "server.h",
    ],
    deps = [
        "//libs/base",
        "//libs/base:log",
        "//libs/local",
        "//tools/system:grpc",
        "//tools/system:protobuf_c",
    ],
)

# All that a service's main needs.
c_library(
    name = "rpc",
    srcs = [
        "health.c",
        "program.c",
        "reflection.c",
        "stats.c",
    ],
    hdrs = [
        "program.h",
        "standard.h",
    ],
    deps = [
        ":core",
        "//libs/base",
        "//libs/base:log",
        "//libs/local",
        "//protos:grpc_health",
        "//protos:grpc_reflection_v1",
        "//protos:grpc_reflection_v1alpha",
        "//protos:service",
    ],
)

c_library(
    name = "json",
    srcs = ["json.c"],
    hdrs = ["json.h"],
    deps = [
        "//libs/base",
        "//tools/system:crypto",
        "//tools/system:jansson",
        "//tools/system:protobuf_c",
    ],
)

c_test(
    name = "client_test",
    deps = ["//libs/rpc/testing:echo"],
)

c_test(
    name = "json_test",
    deps = [
        ":json",
        "//libs/rpc/testing:echo_proto",
    ],
)
