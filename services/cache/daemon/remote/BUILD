load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/cache/daemon:__subpackages__"])

c_library(
    name = "remote",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//libs/base:chore",
        "//libs/base:log",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/direct_s3",
        "//libs/reapi",
        "//libs/rpc:core",
        "//services/cache/action",
        "//services/cache/daemon:entry_source",
        "//services/cache/daemon/checkouts",
        "//services/cache/daemon/explain",
        "//services/cache/daemon/store",
        "//services/cache/daemon/validate",
        "//services/cache/tools",
    ],
)
