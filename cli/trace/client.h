/* What the trace commands share: the connection, answers in pages, and names on a terminal. */
#pragma once

#include "cli/command.h"
#include "kiln/trace/v1/trace.rpc.h"
#include "libs/base/arena.h"
#include "libs/base/vector.h"

#define TRACE(name) Kiln__Trace__V1__##name
#define TRACE_INIT(NAME) KILN__TRACE__V1__##NAME##__INIT

/* KILN_GATEWAY, or NULL. */
const char *trace_gateway(void);
/* To KILN_GATEWAY, or else to the local service, which it starts if need be. */
int connect_to_trace(const struct options *options, struct rpc_client **ret, struct error *err);

/* Checks the number of operands. `what` completes "name ...". */
int expect_operands(const struct options *options, size_t min, size_t max, const char *what,
                    struct error *err);
/* The only operand, or "latest". */
int find_run_operand(const struct options *options, char **ret, struct error *err);

/* From texts KEY=VALUE or KEY. The labels last as long as the arena. */
int parse_labels(const struct flag_list *texts, struct arena *arena, TRACE(Label) ***ret,
                 size_t *ret_count, struct error *err);

typedef int stream_starter(struct rpc_client *client, struct rpc_stream **ret, struct error *err);
/* A negative result ends the call, and is passed on. */
typedef int page_reader(void *context, const void *page, struct error *err);

/* Makes a call whose answer is a stream of pages. */
int read_pages(struct rpc_client *client, stream_starter *start, const ProtobufCMessage *request,
               page_reader *read, void *context, struct error *err);
/* Connects first. With --json it prints the pages as one message, and leaves `read` out. */
int print_pages_to(FILE *out, const struct options *options, stream_starter *start,
                   const ProtobufCMessage *request, page_reader *read, void *context,
                   struct error *err);
#define print_pages(...) print_pages_to(stdout, __VA_ARGS__)

/* A recording's words may hold control characters, which are shown as '?'. */
void print_name(const char *name, FILE *out);
/* What it holds, as a word to follow their number. */
const char *unit_of_run(const TRACE(Run) *run);
/* On stderr. */
void print_warnings(const TRACE(Run) *run);
