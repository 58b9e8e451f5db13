load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//services/cache/daemon:__subpackages__"])

c_library(
    name = "validate",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//libs/base:chore",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//services/cache/action",
        "//services/cache/daemon/store",
        "//services/cache/tools",
    ],
)

c_test(
    name = "output_watch_test",
    deps = [
        ":validate",
        "//libs/testing:scratch",
    ],
)
