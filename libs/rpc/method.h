/* The description of a service, as tools/rules/generate_rpc.py writes it from a .proto file. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "libs/base/error.h"

#define RPC_DEFAULT_MAX_MESSAGE_BYTES (16 << 20)

struct rpc_call;

/* Between a negative errno and a gRPC status code, by the table in server.h. */
int rpc_status_of(int result);
int rpc_result_of(int status);

struct rpc_method {
    const char *path; /* "/package.Service/Method" */
    const ProtobufCMessageDescriptor *request;
    const ProtobufCMessageDescriptor *response;
    bool streams_requests;
    bool streams_responses;
    /* The .proto file gives it `option idempotency_level = NO_SIDE_EFFECTS`, so a read-only token
     * may call it. */
    bool only_reads;
    /* Calls the typed handler. `request` and `response` are NULL where they are streams. */
    int (*invoke)(const void *handlers, struct rpc_call *call, const void *request, void *response,
                  struct error *err);
};

struct rpc_proto_file {
    const char *name;
    const uint8_t *descriptor; /* a serialized FileDescriptorProto */
    size_t descriptor_size;
    const char *const *symbols; /* ends in NULL */
};

struct rpc_service {
    const char *name; /* "package.Service" */
    const struct rpc_method *methods;
    size_t method_count;
    const struct rpc_proto_file *files; /* its imports, then its own file */
    size_t file_count;
    const void *handlers;
    void *context;
    enum {
        RPC_ACCESS_BY_METHOD,
        RPC_ACCESS_READ,   /* all of its methods only read */
        RPC_ACCESS_PUBLIC, /* it needs no token */
    } access;
};
