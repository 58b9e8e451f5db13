#include "libs/blobstore/caller.h"

static _Thread_local struct blob_caller *current;

struct blob_caller *blob_caller_get(void) {
    return current;
}

struct blob_caller *blob_caller_set(struct blob_caller *caller) {
    struct blob_caller *earlier = current;
    current = caller;
    return earlier;
}
