"""Writes the typed libs/rpc bindings of a .proto file's services.

usage: generate_rpc.py DESCRIPTOR_SET OUT.c OUT.h

The last file of the set is the one to generate; the others are its imports. All are embedded
for server reflection. libs/rpc/server.h and client.h describe what the bindings look like.
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterable, Iterator

from google.protobuf import descriptor_pb2 as pb


def snake_case(name: str) -> str:
    """protoc-c's rule: an underscore before each capital that follows a non-capital."""
    return re.sub(r"(?<=[^A-Z])([A-Z])", r"_\1", name).lower()


def c_type(proto_name: str) -> str:
    parts = proto_name.strip(".").split(".")
    return "__".join("".join(w[:1].upper() + w[1:] for w in p.split("_")) for p in parts)


def c_descriptor(proto_name: str) -> str:
    return "__".join(map(snake_case, proto_name.strip(".").split("."))) + "__descriptor"


def message_symbols(scope: str, messages: Iterable[pb.DescriptorProto]) -> Iterator[str]:
    for message in messages:
        name = f"{scope}.{message.name}"
        yield name
        yield from (f"{name}.{item.name}" for item in message.field)
        yield from (f"{name}.{item.name}" for item in message.enum_type)
        yield from message_symbols(name, message.nested_type)


def symbols(file: pb.FileDescriptorProto) -> Iterator[str]:
    yield from message_symbols(file.package, file.message_type)
    yield from (f"{file.package}.{item.name}" for item in file.enum_type)
    for service in file.service:
        yield f"{file.package}.{service.name}"
        yield from (f"{file.package}.{service.name}.{item.name}" for item in service.method)


@dataclass
class Output:
    source: list[str] = field(default_factory=list)
    header: list[str] = field(default_factory=list)

    def function(self, signature: str, body: str) -> None:
        self.header.append(f"{signature};")
        self.source.append(f"{signature} {{ {body} }}")


def embed_files(out: Output, files: list[pb.FileDescriptorProto]) -> None:
    rows = []
    for index, file in enumerate(files):
        data = file.SerializeToString()
        names = "".join(f'"{name}", ' for name in symbols(file))
        out.source.append(f"static const uint8_t data{index}[] = {{{','.join(map(str, data))}}};")
        out.source.append(f"static const char *const symbols{index}[] = {{{names}NULL}};")
        rows.append(f'{{"{file.name}", data{index}, {len(data)}, symbols{index}}}')
    out.source.append(f"static const struct rpc_proto_file files[] = {{{', '.join(rows)}}};")


def handler_parameters(method: pb.MethodDescriptorProto) -> dict[str, str]:
    parameters = {"call": "struct rpc_call *"}
    if not method.client_streaming:
        parameters["request"] = f"const {c_type(method.input_type)} *"
    if not method.server_streaming:
        parameters["response"] = f"{c_type(method.output_type)} *"
    return parameters | {"err": "struct error *"}


def generate_stream_end(out: Output, name: str, side: str, sends: str, receives: str) -> None:
    """The typed functions of one end of a stream; a type is empty if that way is not one."""
    send, receive = ("send", "receive") if side == "call" else ("write", "read")
    if sends:
        out.function(
            f"int {name}_{send}(struct rpc_{side} *{side}, const {c_type(sends)} *message,"
            " struct error *err)",
            f"return rpc_{side}_{send}({side}, &message->base, err);",
        )
    if receives:
        out.function(
            f"int {name}_{receive}(struct rpc_{side} *{side}, const {c_type(receives)} **ret,"
            " struct error *err)",
            f"const ProtobufCMessage *message; int r = rpc_{side}_{receive}({side}, &message, err);"
            " if (r > 0) { *ret = (const void *)message; } return r;",
        )


def generate_method(out: Output, prefix: str, index: int, method: pb.MethodDescriptorProto) -> None:
    member = snake_case(method.name)
    name = f"{prefix}_{member}"
    entry = f"&{prefix}_methods[{index}]"
    out.source.append(
        f"static int invoke_{name}(const void *handlers, struct rpc_call *call,"
        " const void *request, void *response, struct error *err) {"
        f" const struct {prefix}_handlers *typed = handlers;"
        f" return typed->{member} ? typed->{member}({', '.join(handler_parameters(method))})"
        " : rpc_call_unimplemented(call, err); }"
    )
    if not method.client_streaming and not method.server_streaming:
        out.function(
            f"int {name}(struct rpc_client *client, const {c_type(method.input_type)} *request,"
            f" {c_type(method.output_type)} **ret, struct error *err)",
            f"ProtobufCMessage *response; int r = rpc_client_call(client, {entry}, &request->base,"
            " &response, err); if (r >= 0) { *ret = (void *)response; } return r;",
        )
        return
    out.function(
        f"int {name}_start(struct rpc_client *client, struct rpc_stream **ret, struct error *err)",
        f"return rpc_stream_start(client, {entry}, ret, err);",
    )
    generate_stream_end(out, name, "stream", method.input_type, method.output_type)
    generate_stream_end(
        out,
        name,
        "call",
        method.output_type if method.server_streaming else "",
        method.input_type if method.client_streaming else "",
    )


def generate_service(
    out: Output, package: str, service: pb.ServiceDescriptorProto, file_count: int
) -> None:
    full_name = f"{package}.{service.name}"
    prefix = "_".join(map(snake_case, full_name.split(".")))
    count = len(service.method)
    out.header.append(f"struct {prefix}_handlers {{")
    for method in service.method:
        parameters = ", ".join(kind + name for name, kind in handler_parameters(method).items())
        out.header.append(f"    int (*{snake_case(method.name)})({parameters});")
    out.header.append("};")

    out.source.append(f"static const struct rpc_method {prefix}_methods[{count}];")
    rows = []
    for index, method in enumerate(service.method):
        generate_method(out, prefix, index, method)
        only_reads = method.options.idempotency_level == pb.MethodOptions.NO_SIDE_EFFECTS
        rows.append(
            f'{{"/{full_name}/{method.name}", &{c_descriptor(method.input_type)},'
            f" &{c_descriptor(method.output_type)}, {int(method.client_streaming)},"
            f" {int(method.server_streaming)}, {int(only_reads)},"
            f" invoke_{prefix}_{snake_case(method.name)}}}"
        )
    out.source.append(
        f"static const struct rpc_method {prefix}_methods[{count}] = {{{', '.join(rows)}}};"
    )
    out.function(
        f"struct rpc_service {prefix}_bind(const struct {prefix}_handlers *handlers,"
        " void *context)",
        f'return (struct rpc_service){{"{full_name}", {prefix}_methods, {count}, files,'
        f" {file_count}, handlers, context, RPC_ACCESS_BY_METHOD}};",
    )


def main(descriptor_set: str, source_path: str, header_path: str) -> None:
    files = list(pb.FileDescriptorSet.FromString(Path(descriptor_set).read_bytes()).file)
    stem = files[-1].name.removesuffix(".proto")
    notice = f"/* Generated from {stem}.proto by tools/rules/generate_rpc.py. */"
    includes = (f"{stem}.pb-c.h", "libs/rpc/client.h", "libs/rpc/server.h")
    out = Output(
        source=[notice, f'#include "{stem}.rpc.h"'],
        header=[notice, "#pragma once", *(f'#include "{name}"' for name in includes)],
    )
    if files[-1].service:
        embed_files(out, files)
    for service in files[-1].service:
        generate_service(out, files[-1].package, service, len(files))
    Path(source_path).write_text("\n".join(out.source) + "\n")
    Path(header_path).write_text("\n".join(out.header) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
