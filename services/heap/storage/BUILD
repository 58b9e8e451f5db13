load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/heap:__subpackages__"])

c_library(
    name = "storage",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//libs/base:log",
        "//libs/base:threads",
        "//libs/blobstore",
        "//libs/catalog",
        "//libs/catalog:stores",
        "//libs/heap_ledger",
        "//libs/rpc:core",
        "//services/heap/profile",
    ],
)
