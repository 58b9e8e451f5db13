/* A command's settings for a bucket. Its environment is as blobstore/aws_settings.h has it. */
#pragma once

#include "libs/base/error.h"
#include "libs/base/sha256.h"

/* Whether KILN_REMOTE names a bucket. */
bool direct_s3_is_url(const char *url);

/* Adds all the variables that decide where requests go, and whose they are. */
void direct_s3_hash_settings(struct span environment, struct sha256 *hash);

/* Appends the environment, and the variables that were carried past a build or a step under their
 * own names again. Refuses a relative path, since a daemon works in another directory. */
int direct_s3_read_settings(struct span environment, struct buffer *out, struct error *err);
