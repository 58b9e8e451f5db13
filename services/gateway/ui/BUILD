load("//tools/rules:c.bzl", "c_library", "embedded_file")

exports_files([
    "package.json",
    "package-lock.json",
])

# The types of the gateway's JSON, which tsconfig.json lets the sources import as "protos/NAME".
# Only tsc, eslint and editors read them: the bundler drops imports of types.
genrule(
    name = "types",
    srcs = ["//protos:gateway_descriptors"],
    outs = ["protos/{}.d.ts".format(package) for package in [
        "cache",
        "gateway",
        "gpu",
        "heap",
        "service",
        "store",
        "trace",
    ]],
    cmd = "/usr/bin/python3 $(location //tools/rules:generate_typescript.py) $< $(RULEDIR)/protos",
    tools = ["//tools/rules:generate_typescript.py"],
)

# The 3D scene is a file of its own, which only the code map loads.
genrule(
    name = "bundle",
    srcs = glob(["src/**"]) + [
        "@npm//:libraries",
        "@npm//:package.json",
    ],
    outs = [
        "app.css",
        "app.js",
        "scene.js",
    ],
    cmd = " ".join([
        "NODE_PATH=$$PWD/$$(dirname $(location @npm//:package.json))/node_modules",
        "$(location @npm//:esbuild) $(location src/app.ts) $(location src/scene.ts)",
        "--bundle --minify --format=esm --target=es2022 --preserve-symlinks --log-level=warning",
        "--external:./scene.js --outdir=$(RULEDIR)",
    ]),
    tools = ["@npm//:esbuild"],
)

_FILES = {
    "ui_icon": "src/icon.svg",
    "ui_map_script": "scene.js",
    "ui_page": "src/index.html",
    "ui_script": "app.js",
    "ui_style": "app.css",
}

[
    embedded_file(
        name = name,
        src = src,
    )
    for name, src in _FILES.items()
]

c_library(
    name = "ui",
    visibility = ["//services/gateway/http:__pkg__"],
    deps = _FILES.keys(),
)
