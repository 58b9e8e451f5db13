workspace(name = "kiln")

load("//tools/rules:repositories.bzl", "kiln_repositories")

kiln_repositories()
