load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//visibility:public"])

_PUBLIC = [
    "bulk",
    "client",
    "endpoint",
    "gate",
    "message",
    "server",
    "socket_owner",
    "store_client",
    "tls",
    "tokens",
    "url",
]

_PRIVATE = [
    "authorities",
    "call",
    "connection",
    "dead_connection",
    "guard",
    "headers",
    "silence",
    "transport",
    "trouble",
    "users",
    "workers",
]

# Server and client. Generated bindings depend on this.
c_library(
    name = "core",
    srcs = [name + suffix for name in _PRIVATE for suffix in (".c", ".h")] + [name + ".c" for name in _PUBLIC],
    hdrs = [name + ".h" for name in _PUBLIC] + ["method.h"],
    deps = [
        "//libs/base",
        "//libs/base:log",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/local",
        "//tools/system:crypto",
        "//tools/system:grpc",
        "//tools/system:protobuf_c",
    ],
)

# All that a service's main needs.
c_library(
    name = "rpc",
    srcs = [
        "health.c",
        "pager.c",
        "program.c",
        "reflection.c",
        "stats.c",
    ],
    hdrs = [
        "pager.h",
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
    name = "socket_owner_test",
    deps = [
        ":core",
        "//libs/base",
    ],
)

c_test(
    name = "json_test",
    deps = [
        ":json",
        "//libs/rpc/testing:echo_proto",
    ],
)

c_test(
    name = "access_test",
    deps = [
        ":core",
        "//libs/testing:scratch",
    ],
)
