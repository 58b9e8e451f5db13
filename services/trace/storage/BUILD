load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/trace:__subpackages__"])

c_library(
    name = "storage",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/blobstore",
        "//libs/blobstore:backends",
        "//libs/catalog",
        "//libs/catalog:stores",
        "//libs/rpc:core",
        "//libs/symbols",
        "//libs/symbols:index_cache",
        "//services/trace/run",
        "//tools/system:zstd",
    ],
)
