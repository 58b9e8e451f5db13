load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "farm",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = ["//services/gateway:__subpackages__"],
    deps = [
        "//libs/base",
        "//libs/base:log",
        "//libs/base:threads",
        "//libs/local",
        "//libs/rpc:core",
        "//protos:gateway",
        "//protos:grpc_health",
        "//protos:symbols",
    ],
)
