load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/heap:__subpackages__"])

c_library(
    name = "queries",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//libs/pprof",
        "//services/heap/profile",
    ],
)
