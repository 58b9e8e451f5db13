load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//services/cache:__subpackages__"])

c_library(
    name = "observer",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//libs/heap_ledger",
        "//libs/preload",
        "//services/cache/action",
        "//services/cache/observer/agent",
        "//services/cache/tools",
    ],
)

c_test(
    name = "path_tree_test",
    deps = [
        ":observer",
        "//libs/testing:scratch",
    ],
)
