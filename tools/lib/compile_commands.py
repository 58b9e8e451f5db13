"""Turns `bazel aquery --output=jsonproto` on stdin into compile_commands.json on stdout.

usage: compile_commands.py WORKSPACE FILE...

It fails if one of the files is a source for which Bazel has no clang-tidy action.
"""

import json
import sys

GCC_ONLY = (
    "-fno-canonical-system-headers",
    "-Wunused-but-set-parameter",
    "-Wno-free-nonheap-object",
)


def main(directory: str, *files: str) -> None:
    commands = {}
    unlinted = {file for file in files if file.endswith((".c", ".cc"))}
    for action in json.load(sys.stdin)["actions"]:
        if action["mnemonic"] == "ClangTidy":
            unlinted -= set(action["arguments"])
            continue
        arguments = [word for word in action["arguments"] if word not in GCC_ONLY]
        source = arguments[arguments.index("-c") + 1]
        is_musl = any(word.startswith("-specs=") for word in arguments)
        if not is_musl and not source.startswith("bazel-out/"):
            commands[source] = {"directory": directory, "file": source, "arguments": arguments}
    json.dump(list(commands.values()), sys.stdout, indent=1)
    if unlinted:
        names = ", ".join(sorted(unlinted))
        sys.exit(f"clang-tidy does not see {names}: add each to a target, or to loose_c_sources")


if __name__ == "__main__":
    main(*sys.argv[1:])
