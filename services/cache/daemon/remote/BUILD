load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//services/cache/daemon:__subpackages__"])

c_library(
    name = "remote",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//libs/base:chore",
        "//libs/base:compression",
        "//libs/base:log",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/build_log",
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

c_test(
    name = "wait_policy_test",
    deps = [":remote"],
)

c_test(
    name = "shared_batch_test",
    deps = [":remote"],
)
