load("//tools/rules:c.bzl", "c_check_program", "c_library", "embedded_shader")

embedded_shader(
    name = "mix_shader",
    src = "mix.comp",
)

exports_files(["mix.comp"])

c_check_program(
    name = "kiln-gpu-check",
    size = "large",
    srcs = glob([
        "*.cc",
        "*.hh",
    ]),
    visibility = ["//integration_tests:__pkg__"],
    deps = [
        ":mix_shader",
        "//libs/base",
        "//libs/base:sha256",
        "//libs/local",
        "//libs/testing:scratch",
        "//services/gpu/bench",
        "//services/gpu/core",
        "//services/gpu/layer:control",
        "//services/gpu/layer:test_layer",
        "//services/gpu/runtime",
    ] + select({
        "//tools/rules:sanitize": [":sanitizers"],
        "//conditions:default": [],
    }),
)

c_library(
    name = "sanitizers",
    srcs = ["sanitizers.c"],
    visibility = ["//services/gpu:__pkg__"],
    alwayslink = True,
)
