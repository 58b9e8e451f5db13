load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/cache/daemon:__subpackages__"])

c_library(
    name = "archive",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//services/cache/action",
        "//services/cache/daemon:entry_source",
        "//services/cache/daemon/remote",
        "//services/cache/daemon/store",
        "//services/cache/daemon/validate",
    ],
)
