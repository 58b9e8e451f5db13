/* The gRPC services of kiln-trace, and what they share. */
#pragma once

#include <stdatomic.h>

#include "kiln/trace/v1/trace.rpc.h"
#include "services/trace/queries/view.h"
#include "services/trace/storage/binaries.h"
#include "services/trace/storage/runs.h"

struct trace_options {
    struct stores_options storage;
    struct retention retention;
    uint32_t max_events;
    uint32_t max_imports;
    uint64_t max_import_bytes;
};

struct trace_services {
    struct trace_options options;
    struct storage storage;
    struct runs *runs;
    struct binaries *binaries;
    atomic_uint import_count; /* under way */
};

struct rpc_service trace_service_bind(struct trace_services *services);
struct rpc_service symbol_service_bind(struct trace_services *services);

/* A loaded run, and one of its profiles. */
int open_view(struct rpc_call *call, const char *run_id, const char *event,
              struct stored_run *ret_run, struct view *ret, struct error *err);

/* --- The methods of TraceService that trace_service.c leaves to other files. */

int handle_import(struct rpc_call *call, struct error *err);
int handle_read_run(struct rpc_call *call, const TRACE(ReadRunRequest) *request, struct error *err);
int handle_get_timeline(struct rpc_call *call, const TRACE(GetTimelineRequest) *request,
                        struct error *err);
int handle_export(struct rpc_call *call, const TRACE(ExportRequest) *request, struct error *err);
int handle_top(struct rpc_call *call, const TRACE(TopRequest) *request, struct error *err);
int handle_get_call_tree(struct rpc_call *call, const TRACE(GetCallTreeRequest) *request,
                         struct error *err);
int handle_get_edges(struct rpc_call *call, const TRACE(GetEdgesRequest) *request,
                     struct error *err);
int handle_summarize(struct rpc_call *call, const TRACE(SummarizeRequest) *request,
                     struct error *err);
int handle_read_build(struct rpc_call *call, const TRACE(ReadBuildRequest) *request,
                      struct error *err);
int handle_diff(struct rpc_call *call, const TRACE(DiffRequest) *request, struct error *err);
