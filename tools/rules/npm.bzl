"""npm packages, exactly as a lock file has them."""

def _npm_packages_impl(ctx):
    for label in ctx.attr.files:
        ctx.file(label.name, ctx.read(label))
    if not ctx.which("npm"):
        fail("building the web UI takes npm; tools/install installs it")
    result = ctx.execute(["npm", "ci", "--omit=dev", "--ignore-scripts", "--prefer-offline", "--no-audit"])
    if result.return_code != 0:
        fail("npm ci failed:\n" + result.stderr)

    # The program itself, so that bundling needs no Node.js.
    (platform,) = ctx.path("node_modules/@esbuild").readdir()
    ctx.symlink(platform.get_child("bin/esbuild"), "esbuild")
    ctx.file("BUILD", """
exports_files(["esbuild", "package.json"])
filegroup(name = "libraries", srcs = glob({}), visibility = ["//visibility:public"])
""".format(ctx.attr.bundled))

npm_packages = repository_rule(
    doc = "The packages that are not for development: `:esbuild`, and `:libraries` for it to bundle.",
    implementation = _npm_packages_impl,
    attrs = {
        "bundled": attr.string_list(doc = "Patterns of the files that bundling reads."),
        "files": attr.label_list(doc = "package.json and package-lock.json."),
    },
)
