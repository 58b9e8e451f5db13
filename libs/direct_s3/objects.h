/* One blob or one result in a bucket, each by one request unless it is above 16 MiB. Private to
 * this library. Errors are those of reapi/client.h. */
#pragma once

#include "libs/blobstore/blobstore.h"
#include "libs/reapi/client.h"

int object_get_result(struct blobstore *store, const struct blob_id *action, RE(ActionResult) **ret,
                      struct error *err);
int object_put_result(struct blobstore *store, const struct blob_id *action,
                      const RE(ActionResult) *result, struct error *err);

/* These return only a failure that is not the blob's alone. */
typedef int object_action(struct blobstore *store, struct reapi_blob *blob, struct error *err);
/* Sets `is_missing`. */
object_action object_find;
object_action object_upload;
/* Sets `result`. */
object_action object_download;
