filegroup(
    name = "setup",
    srcs = [
        "lib/setup.sh",
        "//:.bazelversion",
    ],
    visibility = ["//integration_tests:__pkg__"],
)
