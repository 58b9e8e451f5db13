/* What the trace commands share: the connection, labels, and words about a run. */
#pragma once

#include "cli/client.h"
#include "kiln/trace/v1/trace.rpc.h"
#include "libs/base/arena.h"
#include "libs/base/vector.h"

#define TRACE(name) Kiln__Trace__V1__##name
#define TRACE_INIT(NAME) KILN__TRACE__V1__##NAME##__INIT

/* To KILN_GATEWAY, or else to the local service, which it starts if need be. */
int connect_to_trace(const struct options *options, struct rpc_client **ret, struct error *err);

/* The only operand, or "latest". */
int find_run_operand(const struct options *options, char **ret, struct error *err);

/* From texts KEY=VALUE or KEY. The labels last as long as the arena. */
int parse_labels(const struct flag_list *texts, struct arena *arena, TRACE(Label) ***ret,
                 size_t *ret_count, struct error *err);

/* Connects first. With --json it prints the pages as one message, and leaves `read` out. */
int print_pages_to(FILE *out, const struct options *options, stream_starter *start,
                   const ProtobufCMessage *request, page_reader *read, void *context,
                   struct error *err);
#define print_pages(...) print_pages_to(stdout, __VA_ARGS__)

/* What it holds, as a word to follow their number. */
const char *unit_of_run(const TRACE(Run) *run);
/* On stderr. */
void print_warnings(const TRACE(Run) *run);
