"""Every external repository. Only the npm packages take the network, and only once."""

load(":npm.bzl", "npm_packages")

def kiln_repositories(name = "kiln_repositories"):
    """Declares the repositories.

    Args:
      name: unused; buildifier wants one.
    """
    native.local_repository(name = "bazel_skylib", path = "/usr/share/bazel/tools/skylib")
    native.local_repository(name = "rules_cc", path = "tools/rules/shims/rules_cc")
    native.local_repository(name = "rules_python", path = "tools/rules/shims/rules_python")
    native.new_local_repository(
        name = "grpc_proto",
        path = "/usr/share/grpc-proto",
        build_file_content = 'exports_files(glob(["**/*.proto"]))',
    )
    npm_packages(
        name = "npm",
        bundled = ["node_modules/" + pattern for pattern in (
            "three/build/*.js",
            "three/examples/jsm/controls/OrbitControls.js",
            "three/package.json",
            "uplot/dist/*",
            "uplot/package.json",
        )],
        files = [
            "//services/gateway/ui:package.json",
            "//services/gateway/ui:package-lock.json",
        ],
    )
