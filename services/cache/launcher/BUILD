load("//tools/rules:c.bzl", "c_binary", "static_program")

c_binary(
    name = "launcher",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    deps = [
        "//libs/base",
        "//libs/local",
        "//services/cache/common",
        "//services/cache/observer",
    ],
)

static_program(
    name = "kiln-cc",
    binary = ":launcher",
    visibility = ["//:__pkg__"],
)
