"""Writes TypeScript declarations for the JSON that libs/rpc/json.c makes of messages.

usage: generate_typescript.py DESCRIPTOR_SET DIRECTORY

The package kiln.NAME.v1 becomes DIRECTORY/NAME.d.ts, with a type for each enum, message and
service. That JSON is not protobuf's canonical one, which other generators describe: it keeps the
fields' own names, has 64-bit integers as numbers, includes defaults, and has null for an unset
message. libs/rpc/json.h has the rules, and the two files change together.
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Iterable, Iterator

from google.protobuf import descriptor_pb2 as pb
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

REAL = 'number | "NaN" | "Infinity" | "-Infinity"'
# All other scalars are integers.
SCALARS = {
    Field.TYPE_BOOL: "boolean",
    Field.TYPE_BYTES: "string",
    Field.TYPE_STRING: "string",
    Field.TYPE_DOUBLE: REAL,
    Field.TYPE_FLOAT: REAL,
}


def reference(full_name: str) -> str:
    """The type of .kiln.NAME.v1.Outer.Inner is Outer_Inner, in the module NAME."""
    _, _, module, _, *names = full_name.split(".")
    return f'import("./{module}").{"_".join(names)}'


def member(field: Field) -> str:
    kind = reference(field.type_name) if field.type_name else SCALARS.get(field.type, "number")
    if field.label == Field.LABEL_REPEATED:
        return f"{field.name}: ({kind})[]"
    if field.HasField("oneof_index"):
        return f"{field.name}?: {kind}"
    if field.type == Field.TYPE_MESSAGE:
        return f"{field.name}: {kind} | null"
    return f"{field.name}: {kind}"


def interface(name: str, members: Iterable[str]) -> str:
    body = "".join(f"  {line};\n" for line in members)
    return f"export interface {name} {{\n{body}}}"


def types(
    prefix: str, enums: Iterable[pb.EnumDescriptorProto], messages: Iterable[pb.DescriptorProto]
) -> Iterator[str]:
    for enum in enums:
        # A value that the gateway does not know, as from a newer replica, stays a number.
        names = "".join(f'"{value.name}" | ' for value in enum.value)
        yield f"export type {prefix}{enum.name} = {names}number;"
    for message in messages:
        yield interface(prefix + message.name, map(member, message.field))
        yield from types(f"{prefix}{message.name}_", message.enum_type, message.nested_type)


def service_type(service: pb.ServiceDescriptorProto) -> str:
    """It has the methods that only read, since the gateway offers no others over HTTP."""
    methods = [
        f"{method.name}: {{ request: {reference(method.input_type)};"
        f" response: {reference(method.output_type)} }}"
        for method in service.method
        if method.options.idempotency_level == pb.MethodOptions.NO_SIDE_EFFECTS
    ]
    return interface(service.name, methods)


def main(descriptor_set: str, directory: str) -> None:
    modules: dict[str, list[str]] = defaultdict(list)
    for file in pb.FileDescriptorSet.FromString(Path(descriptor_set).read_bytes()).file:
        declarations = modules[file.package.split(".")[1]]
        declarations += types("", file.enum_type, file.message_type)
        declarations += map(service_type, file.service)
    notice = "// Generated from protos/ by tools/rules/generate_typescript.py."
    for name, declarations in modules.items():
        Path(directory, f"{name}.d.ts").write_text("\n\n".join([notice, *declarations]) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
