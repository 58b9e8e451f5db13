/* Copies objects onto themselves, in the background: a large one takes seconds. Private to this
 * library, and safe for any thread. */
#pragma once

#include "libs/blobstore/s3_client.h"

struct s3_renewer;
int s3_renewer_new(struct s3_client *client, struct blob_counters *counters,
                   struct s3_renewer **ret);
/* Drops what is left. Accepts NULL. */
void s3_renewer_free(struct s3_renewer *renewer);

/* If this comes to nothing, the object is still there, and its next use asks again. */
void s3_renewer_add(struct s3_renewer *renewer, const char *key);
/* Returns when nothing is left, when the latest copy has failed, or at the deadline. */
void s3_renewer_await(struct s3_renewer *renewer, int64_t deadline_ns);
