"""Bazel itself as kiln-store's client."""

import re

import pytest
from store_harness import secure_flags

RULES = """
def _impl(ctx):
    declare = ctx.actions.declare_directory if ctx.attr.is_tree else ctx.actions.declare_file
    out = declare(ctx.label.name + ".out")
    ctx.actions.run_shell(
        inputs = ctx.files.srcs,
        outputs = [out],
        command = ctx.attr.command,
        arguments = [out.path] + [src.path for src in ctx.files.srcs],
    )
    return DefaultInfo(files = depset([out]))

step = rule(_impl, attrs = {
    "command": attr.string(), "is_tree": attr.bool(), "srcs": attr.label_list(allow_files = True),
})
"""
TARGETS = """
load(":rules.bzl", "step")
step(name = "program", srcs = ["m.c"], command = "/usr/bin/gcc -B/usr/bin $2 -o $1; echo linked")
step(name = "empty", command = "touch $1")
step(name = "large", command = "seq 3000000 >$1")
step(name = "tree", is_tree = True, command = "mkdir -p $1/a/b; seq 9 >$1/a/b/c; seq 8 >$1/é")
step(name = "sums", srcs = [":program", ":large", ":tree"],
     command = "find -L ${@:2} -type f | sort | xargs cksum >$1")
"""


@pytest.fixture
def bazel(w, bare_bazel):
    w.write("rules.bzl", RULES)
    w.write("BUILD", TARGETS)
    w.write("m.c", "int main(void) { return 0; }")

    def build(flags):
        """From nothing. Returns the number of remote hits, and the outputs."""
        bare_bazel("clean")
        common = "build //:all --noenable_bzlmod --incompatible_strict_action_env"
        log = bare_bazel(f"{common} --remote_download_all {flags}")
        assert not re.search("WARNING: Remote Cache|ERROR", log), log
        files = sorted(path for path in (w / "bazel-bin").rglob("*") if path.is_file())
        hits = re.search(r"(\d+) remote cache hit", log)
        return int(hits[1]) if hits else 0, {path.name: path.read_bytes() for path in files}

    return build


def check_plain_and_compressed(bazel, store):
    hits, outputs = bazel(f"--remote_cache={store.url}")
    assert hits == 0 and len(outputs) == 6
    assert bazel(f"--remote_cache={store.url}") == (5, outputs)
    assert bazel(f"--remote_cache={store.url} --remote_cache_compression") == (5, outputs)


def check_over_tls_with_tokens(w, bazel, start_store):
    flags, authority = secure_flags(w)
    store = start_store(flags)
    remote = f"--remote_cache=grpcs://{store.address} --tls_certificate={authority.certificate}"
    remote += " --remote_instance_name=farm/one --remote_cache_compression"
    hits, outputs = bazel(f"{remote} --remote_header='authorization=Bearer writer-secret'")
    assert hits == 0
    assert bazel(f"{remote} --remote_header='authorization=Bearer reader-secret'") == (5, outputs)


def test_bazel_gets_hits_plain_compressed_and_over_tls(w, bazel, store, start_store):
    """They are one test, since starting Bazel's server takes longer than all of the builds."""
    check_plain_and_compressed(bazel, store)
    check_over_tls_with_tokens(w, bazel, start_store)
