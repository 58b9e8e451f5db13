/* A shared store that is only a bucket, laid out as kiln-store has it (store_layout.h). Safe for
 * any thread.
 *
 * It differs from a server in three ways:
 *
 * - A result comes by one request, with no check that its blobs are there.
 * - S3 has no batches, so each blob is a request, and up to 64 of a call's go side by side. The
 *   sinks of different blobs are therefore called from different threads at once.
 * - Nothing tells beforehand whether the client may write. After a refusal, writes fail with
 *   -EACCES and no request for a minute, and the abilities say so. */
#pragma once

#include "libs/direct_s3/settings.h"
#include "libs/reapi/client.h"

struct direct_s3;
/* `url` is s3://BUCKET[/PREFIX]. It keeps a copy of `environment`, and sends nothing yet. */
int direct_s3_new(const char *url, struct span environment, struct direct_s3 **ret,
                  struct error *err);
/* After its calls. Renewals that are under way get up to three seconds. Accepts NULL. */
void direct_s3_free(struct direct_s3 *bucket);
DEFINE_AUTO(direct_s3)
/* Ends the calls under way within a second, and fails all that follow. */
void direct_s3_abort(struct direct_s3 *bucket);

/* It has no deadline and no abilities yet. Of its `client`, only the stall timeout counts. */
struct reapi direct_s3_client(struct direct_s3 *bucket);
