/* A blobstore's `list` over ListObjectsV2. Private to this library. */
#pragma once

#include "libs/blobstore/s3_client.h"

int s3_list(struct s3_client *client, const char *directory, const char *after, blob_visitor *visit,
            void *context, struct error *err);
