load("//tools/rules:c.bzl", "c_binary")

c_binary(
    name = "kiln-gateway",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    visibility = ["//:__pkg__"],
    deps = [
        "//libs/base",
        "//libs/base:log",
        "//libs/rpc",
        "//protos:gateway",
        "//protos:symbols",
        "//services/gateway/farm",
        "//services/gateway/http",
    ],
)
