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
