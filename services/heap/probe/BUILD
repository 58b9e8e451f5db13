load("//tools/rules:c.bzl", "c_binary", "embedded_bpf")

embedded_bpf(
    name = "probes_object",
    src = "probes.bpf.c",
    hdrs = ["events.h"],
)

c_binary(
    name = "kiln-heap-probe",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = ["*.bpf.c"],
    ),
    linkopts = ["-pthread"],
    visibility = ["//:__pkg__"],
    deps = [
        ":probes_object",
        "//libs/base",
        "//libs/base:process",
        "//libs/heap_ledger",
        "//libs/symbols",
        "//libs/uprobes",
        "//services/heap/ledger_writer",
        "//tools/system:zydis",
    ],
)
