load("//tools/rules:c.bzl", "c_binary", "static_program")

c_binary(
    name = "launcher",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    deps = [
        "//libs/base",
        "//libs/base:process",
        "//libs/build_log",
        "//libs/heap_ledger",
        "//libs/local",
        "//libs/preload",
        "//services/cache/action",
        "//services/cache/executor",
        "//services/cache/launcher/redirect",
        "//services/cache/observer",
        "//services/cache/observer/agent",
        "//services/cache/observer/step",
        "//services/cache/tools",
    ],
)

static_program(
    name = "kiln-cc",
    binary = ":launcher",
    visibility = ["//:__pkg__"],
)
