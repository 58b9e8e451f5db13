/* HeapService. Its calls' context is a struct collector. */
#pragma once

#include "kiln/heap/v1/heap.rpc.h"
#include "services/heap/queries/call_tree.h"
#include "services/heap/storage/collector.h"

struct rpc_service heap_service_bind(struct collector *collector);

/* --- The methods that service.c leaves to other files. */

int handle_top(struct rpc_call *call, const HEAP(TopRequest) * request, struct error *err);
int handle_watch(struct rpc_call *call, const HEAP(WatchRequest) * request, struct error *err);
int handle_diff(struct rpc_call *call, const HEAP(DiffRequest) * request, struct error *err);
int handle_export(struct rpc_call *call, const HEAP(ExportRequest) * request, struct error *err);
int handle_import(struct rpc_call *call, HEAP(ImportResponse) * response, struct error *err);

static inline struct profiles *profiles_of(const struct rpc_call *call) {
    return ((struct collector *)rpc_call_context(call))->profiles;
}
