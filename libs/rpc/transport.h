/* What the server and the client share of gRPC's C core. Private to this library. */
#pragma once

#include <grpc/grpc.h>
#include <protobuf-c/protobuf-c.h>

#include "libs/base/error.h"

/* grpc_init, with gRPC's own messages sent to the log. Calls nest. */
void transport_start(void);
void transport_stop(void);

grpc_status_code transport_status_of(int code);
int transport_code_of(grpc_status_code status);

grpc_byte_buffer *transport_pack(const ProtobufCMessage *message);
/* Consumes `bytes`. Returns NULL if they are not such a message. */
ProtobufCMessage *transport_unpack(const ProtobufCMessageDescriptor *type, grpc_byte_buffer *bytes);

grpc_arg transport_number_argument(const char *name, uint32_t value);
