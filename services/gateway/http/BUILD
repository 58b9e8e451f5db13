load("//tools/rules:c.bzl", "c_library", "c_test")

c_library(
    name = "http",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = ["//services/gateway:__pkg__"],
    deps = [
        "//libs/base",
        "//libs/base:log",
        "//libs/base:threads",
        "//libs/rpc",
        "//libs/rpc:json",
        "//services/gateway/farm",
        "//services/gateway/ui",
        "//tools/system:microhttpd",
    ],
)

c_test(
    name = "request_test",
    deps = [":http"],
)
