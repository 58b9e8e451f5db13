"""Every external repository. All are local, so a build needs no network."""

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
