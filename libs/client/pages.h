/* Calls whose answer is a stream of pages. */
#pragma once

#include "libs/rpc/client.h"

/* The generated function p_s_m_start of such a method. */
typedef int stream_starter(struct rpc_client *client, struct rpc_stream **ret, struct error *err);
/* The page lasts until it returns. A negative result ends the call, and is passed on. */
typedef int page_reader(void *context, const void *page, struct error *err);

int read_pages(struct rpc_client *client, stream_starter *start, const ProtobufCMessage *request,
               page_reader *read, void *context, struct error *err);

/* Copies a message of a stream, so that it outlasts it. Hold the copy in an AUTO(rpc_message). */
int copy_page(const ProtobufCMessage *page, ProtobufCMessage **ret);
