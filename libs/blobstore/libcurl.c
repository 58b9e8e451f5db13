#include "libs/blobstore/libcurl.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

struct libcurl libcurl;
static struct error failure;

static void load(void) {
    void *library = dlopen("libcurl.so.4", RTLD_LAZY);
    if (!library) {
        error_set(&failure, 0, "%s", dlerror());
        return;
    }
    bool is_whole = true;
#define X(name) is_whole &= (libcurl.name = dlsym(library, "curl_" #name)) != NULL;
    LIBCURL_FUNCTIONS(X)
#undef X
    if (!is_whole)
        error_set(&failure, 0, "the one that is installed is too old");
    else if (libcurl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        error_set(&failure, 0, "it failed to start");
}

int libcurl_load(struct error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (failure.message[0])
        return error_set(err, -ENOSYS, "S3 needs libcurl 7.88 or later: %s", failure.message);
    return 0;
}
