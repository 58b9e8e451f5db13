/* What the server and the client share of gRPC's C core. Private to this library. */
#pragma once

#include <grpc/grpc.h>

#include "libs/base/error.h"
#include "libs/rpc/bulk.h"

/* grpc_init, with gRPC's own messages sent to the log. Calls nest. */
void transport_start(void);
void transport_stop(void);
/* gRPC gives a port up for good when accepting fails, as for want of descriptors, and only logs it.
 */
bool transport_has_lost_listener(void);

grpc_byte_buffer *transport_pack(const ProtobufCMessage *message);
/* Consumes `bytes`. See rpc_message_unpack. */
int transport_unpack(const ProtobufCMessageDescriptor *type, grpc_byte_buffer *bytes,
                     struct claim *claim, ProtobufCMessage **ret);
/* The same, leaving the bulk in place if there is one. */
int bulk_unpack(struct rpc_bulk *bulk, const ProtobufCMessageDescriptor *type,
                grpc_byte_buffer *bytes, struct claim *claim, ProtobufCMessage **ret);
void bulk_cleanup(struct rpc_bulk *bulk);

grpc_arg transport_number_argument(const char *name, uint32_t value);
