load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/cache/daemon:__subpackages__"])

c_library(
    name = "checkouts",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//libs/base:sha256",
        "//services/cache/action",
        "//services/cache/daemon:entry_source",
        "//services/cache/daemon/store",
        "//services/cache/daemon/validate",
        "//services/cache/tools",
        "//tools/system:zlib",
        "//tools/system:zstd",
    ],
)
