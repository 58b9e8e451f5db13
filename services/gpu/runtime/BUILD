load("//tools/rules:c.bzl", "c_library", "shared_library")

c_library(
    name = "runtime",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]) + ["//services/gpu:include/kiln/gpu.h"],
    visibility = ["//services/gpu:__subpackages__"],
    deps = [
        "//libs/base",
        "//libs/base:threads",
        "//libs/local",
    ],
)

shared_library(
    name = "libkiln_gpu",
    srcs = glob(["*.c"]) + [
        "//libs/base:buffer.c",
        "//libs/base:error.c",
        "//libs/base:file.c",
        "//libs/base:text.c",
        "//libs/base:utf8.c",
        "//libs/base:vector.c",
        "//libs/local:local.c",
    ],
    hdrs = glob(["*.h"]) + [
        "//libs/base:headers",
        "//libs/local:local.h",
        "//services/gpu:include/kiln/gpu.h",
    ],
    linkopts = ["-Wl,-z,defs"],
    visibility = ["//:__pkg__"],
)
