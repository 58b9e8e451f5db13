load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "scratch",
    testonly = True,
    hdrs = ["scratch.hh"],
    visibility = ["//visibility:public"],
)
