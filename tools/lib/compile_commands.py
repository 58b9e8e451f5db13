"""Turns `bazel aquery --output=jsonproto` on stdin into compile_commands.json on stdout.

usage: compile_commands.py WORKSPACE
"""

import json
import sys

GCC_ONLY = (
    "-fno-canonical-system-headers",
    "-Wunused-but-set-parameter",
    "-Wno-free-nonheap-object",
)


def main(directory: str) -> None:
    commands = {}
    for action in json.load(sys.stdin)["actions"]:
        arguments = [word for word in action["arguments"] if word not in GCC_ONLY]
        source = arguments[arguments.index("-c") + 1]
        is_musl = any(word.startswith("-specs=") for word in arguments)
        if not is_musl and not source.startswith("bazel-out/"):
            commands[source] = {"directory": directory, "file": source, "arguments": arguments}
    json.dump(list(commands.values()), sys.stdout, indent=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
