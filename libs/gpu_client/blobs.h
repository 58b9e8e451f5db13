/* Moves a blob between a file and kiln-gpu. */
#pragma once

#include "libs/client/feedback.h"
#include "libs/gpu_client/messages.h"

struct gpu_upload {
    const char *path; /* "-" is standard input */
    bool pins;
    const struct feedback *feedback; /* for progress */
};

/* Makes the file resident. The caller holds the response in an AUTO(rpc_message).
 *
 * The file is hashed each time, because a job must never get a stale input. A caller that knows the
 * digest can use LoadBlob instead. */
int gpu_upload_blob(struct rpc_client *client, const struct gpu_upload *upload,
                    GPU(PutBlobResponse) **ret, struct error *err);

/* Reads a resident blob back, and returns -EBADMSG if it does not match its digest. A regular file
 * appears whole and verified, or not at all. A `path` of NULL or "-" is standard output. */
int gpu_download_blob(struct rpc_client *client, const char *digest, const char *path,
                      struct error *err);
