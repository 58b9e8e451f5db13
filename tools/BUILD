load("//tools/rules:clang_tidy.bzl", "loose_c_sources")

loose_c_sources(
    name = "loose_c_sources",
    srcs = ["lib/one_lookup.c"],
)

filegroup(
    name = "demo_steps",
    srcs = ["lib/demo.sh"],
    visibility = ["//integration_tests:__pkg__"],
)

filegroup(
    name = "count_tests",
    srcs = ["lib/count_tests.py"],
    visibility = ["//integration_tests:__pkg__"],
)

filegroup(
    name = "setup",
    srcs = [
        "lib/setup.sh",
        "//:.bazelversion",
    ],
    visibility = ["//integration_tests:__pkg__"],
)

filegroup(
    name = "browser",
    srcs = ["lib/browser.cjs"],
    visibility = ["//integration_tests:__pkg__"],
)

filegroup(
    name = "farm",
    srcs = [
        "lib/delay_proxy.py",
        "lib/other_machine.sh",
        "lib/seaweed.py",
    ],
    visibility = ["//integration_tests:__pkg__"],
)

filegroup(
    name = "release",
    srcs = glob(["packaging/**"]) + [
        "lib/cluster.py",
        "lib/containers.py",
        "lib/one_lookup.c",
        "lib/pod.py",
        "lib/processes.py",
        "//tools/benchmarks:farm",
    ],
    visibility = ["//integration_tests:__pkg__"],
)
