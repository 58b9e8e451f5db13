/* store-load: a client for tools/bench store that takes little of the cores that it shares with the
 * server. It exits with 1 if a call fails, or brings the wrong bytes. */
#pragma once

#include "libs/reapi/client.h"

/* Reads the blobs round and round, one ByteStream call each, with `call_count` calls under way over
 * `connection_count` connections. Returns the number of reads in a second. */
double read_small_blobs(const char *address, const struct reapi_blob *blobs, size_t blob_count,
                        size_t connection_count, size_t call_count, int64_t duration_ns);

_Noreturn void fail(const char *why);
