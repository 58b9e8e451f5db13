package(default_visibility = ["//cli:__pkg__"])

exports_files(glob(["*"]))

filegroup(
    name = "sources",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = [
            "trigger.*",
            "xray_auditor*",
        ],
    ),
)
