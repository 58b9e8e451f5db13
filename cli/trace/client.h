/* What the trace commands share: the connection, and words about a run. */
#pragma once

#include "cli/client.h"
#include "libs/base/arena.h"
#include "libs/base/vector.h"
#include "libs/trace_import/messages.h"

/* To KILN_GATEWAY, or else to the local service, which it starts if need be. */
int connect_to_trace(const struct options *options, struct rpc_client **ret, struct error *err);

/* The only operand, or "latest". */
int find_run_operand(const struct options *options, char **ret, struct error *err);

/* Connects first. With --json it prints the pages as one message, and leaves `read` out. */
int print_pages_to(FILE *out, const struct options *options, stream_starter *start,
                   const ProtobufCMessage *request, page_reader *read, void *context,
                   struct error *err);
#define print_pages(...) print_pages_to(stdout, __VA_ARGS__)

/* What it holds, as a word to follow their number. */
const char *unit_of_run(const TRACE(Run) *run);
