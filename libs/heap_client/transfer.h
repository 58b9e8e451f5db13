/* Moves a profile between a file and the heap service. */
#pragma once

#include "libs/base/time_id.h"
#include "libs/client/export_file.h"
#include "libs/heap_client/messages.h"

int heap_export_profile(struct rpc_client *client, const HEAP(ExportRequest) * request,
                        struct export_file *file, struct error *err);

/* Sends a file of EXPORT_FORMAT_KILN, and gives the profile's id. Returns 1 if the service had it
 * already. */
int heap_import_profile(struct rpc_client *client, int fd, struct time_id *ret, struct error *err);
