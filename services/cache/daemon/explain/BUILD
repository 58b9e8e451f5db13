load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/cache/daemon:__subpackages__"])

c_library(
    name = "explain",
    srcs = glob(
        ["*.c"],
        exclude = ["why.c"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["why.h"],
    ),
    deps = [
        "//libs/base",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/build_log",
        "//services/cache/action",
        "//services/cache/daemon/store",
        "//services/cache/daemon/validate",
        "//services/cache/tools",
    ],
)

# It is apart, so that the core does not depend on the protos.
c_library(
    name = "why",
    srcs = ["why.c"],
    hdrs = ["why.h"],
    deps = [
        ":explain",
        "//libs/base",
        "//libs/rpc",
        "//protos:cache",
    ],
)
