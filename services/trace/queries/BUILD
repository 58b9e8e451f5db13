load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/trace:__subpackages__"])

c_library(
    name = "queries",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//libs/pprof",
        "//libs/symbols",
        "//libs/symbols:names",
        "//services/trace/run",
    ],
)
