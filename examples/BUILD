filegroup(
    name = "examples",
    srcs = [
        "node/client.cjs",
        "python/client.py",
        "//protos:sources",
    ],
    visibility = ["//integration_tests:__pkg__"],
)
