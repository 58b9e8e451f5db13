#include "libs/blobstore/http.h"

#include <fcntl.h>
#include <pthread.h>

#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/blobstore/aws_settings.h"

enum {
    CONNECT_TIMEOUT_SECS = 3,
};

static bool has_indexed_authorities;

static int stop_at_hashed_name(void *context, int dir_fd, const char *name, int type) {
    return text_ends_with(name, ".0") ? -EEXIST : 0;
}

/* libcurl parses the system's whole bundle of authorities for each connection, which takes far
 * longer than the handshake. From a directory with an index, it reads only the one that it needs.
 */
static void look_for_indexed_authorities(void) {
    CURL *handle = libcurl.easy_init();
    char *directory = NULL;
    if (handle)
        libcurl.easy_getinfo(handle, CURLINFO_CAPATH, &directory);
    has_indexed_authorities =
        directory && directory_visit(AT_FDCWD, directory, stop_at_hashed_name, NULL) == -EEXIST;
    libcurl.easy_cleanup(handle);
}

static void set_authorities(CURL *handle, struct span environment) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_for_indexed_authorities);
    const char *bundle = aws_variable(environment, "AWS_CA_BUNDLE", NULL);
    if (bundle || has_indexed_authorities)
        libcurl.easy_setopt(handle, CURLOPT_CAINFO, bundle);
}

static void set_proxy(CURL *handle, bool uses_tls, struct span environment) {
    const char *proxy = uses_tls ? aws_variable(environment, "https_proxy", "HTTPS_PROXY")
                                 : aws_variable(environment, "http_proxy", NULL);
    if (!proxy)
        proxy = aws_variable(environment, "all_proxy", "ALL_PROXY");
    libcurl.easy_setopt(handle, CURLOPT_PROXY, proxy ?: "");
    libcurl.easy_setopt(handle, CURLOPT_NOPROXY,
                        aws_variable(environment, "no_proxy", "NO_PROXY") ?: "");
}

static int is_stopped(void *stop, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                      curl_off_t sent) {
    return *(const atomic_bool *)stop;
}

void http_prepare(CURL *handle, const char *url, struct span environment, const atomic_bool *stop) {
    bool uses_tls = text_after(url, "https://");
    libcurl.easy_setopt(handle, CURLOPT_URL, url);
    libcurl.easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    libcurl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    libcurl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_SECS);
    /* Or a request whose time is up would wait for a name server that does not answer. */
    libcurl.easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
    libcurl.easy_setopt(handle, CURLOPT_NOPROGRESS, (long)!stop);
    libcurl.easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_stopped);
    libcurl.easy_setopt(handle, CURLOPT_XFERINFODATA, stop);
    set_proxy(handle, uses_tls, environment);
    if (uses_tls)
        set_authorities(handle, environment);
}
