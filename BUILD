exports_files([".bazelversion"])

# What tools/install puts in PREFIX/bin.
filegroup(
    name = "programs",
    srcs = [
        "//cli:kiln",
        "//services/cache:kiln-cache",
        "//services/cache/launcher:kiln-cc",
        "//services/store:kiln-store",
        "//services/trace:kiln-trace",
        "//services/trace/probe:kiln-probe",
    ],
    visibility = ["//integration_tests:__pkg__"],
)
