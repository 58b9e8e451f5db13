load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/heap:__subpackages__"])

c_library(
    name = "profile",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//libs/base:compression",
        "//libs/base:threads",
        "//libs/blobstore",
        "//libs/heap_ledger",
        "//libs/symbols",
        "//libs/symbols:index_cache",
        "//libs/symbols:names",
        "//protos:heap",
    ],
)
