#include "libs/blobstore/http.h"

#include <fcntl.h>
#include <pthread.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/blobstore/aws_settings.h"

enum {
    CONNECT_TIMEOUT_SECS = 3,
    ASK_TIMEOUT_SECS = 15,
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
    if (bundle) {
        char path[PATH_MAX];
        aws_expand_path(environment, bundle, path);
        libcurl.easy_setopt(handle, CURLOPT_CAINFO, path);
    } else if (has_indexed_authorities) {
        libcurl.easy_setopt(handle, CURLOPT_CAINFO, NULL);
    }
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

bool http_may_pass(CURLcode failure) {
    return failure != CURLE_PEER_FAILED_VERIFICATION && failure != CURLE_SSL_CACERT_BADFILE &&
           failure != CURLE_URL_MALFORMAT && failure != CURLE_UNSUPPORTED_PROTOCOL;
}

static size_t take_body(char *data, size_t one, size_t size, void *context) {
    struct buffer *body = context;
    buffer_printf(body, "%.*s", (int)size, data);
    return body->failed || body->size > AWS_MAX_ANSWER_BYTES ? 0 : size;
}

/* Only STS's code is passed on, since a server's message might quote the token. */
static int judge(long status, const struct buffer *body, struct error *err) {
    if (status == 200)
        return 0;
    char code[64];
    aws_find_element((const char *)body->data, "Code", code, sizeof(code));
    bool may_pass = status >= 500 || status == 408 || status == 429 ||
                    strcmp(code, "Throttling") == 0 || strcmp(code, "IDPCommunicationError") == 0;
    return error_set(err, may_pass ? -EAGAIN : -ENOKEY, "it answered with %ld%s%s", status,
                     *code ? " " : "", code);
}

static int perform(CURL *handle, struct buffer *body, struct error *err) {
    char trouble[CURL_ERROR_SIZE] = "";
    libcurl.easy_setopt(handle, CURLOPT_ERRORBUFFER, trouble);
    libcurl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
    libcurl.easy_setopt(handle, CURLOPT_WRITEDATA, body);
    libcurl.easy_setopt(handle, CURLOPT_TIMEOUT, (long)ASK_TIMEOUT_SECS);
    CURLcode code = libcurl.easy_perform(handle);
    libcurl.easy_setopt(handle, CURLOPT_ERRORBUFFER, NULL);
    if (code == CURLE_WRITE_ERROR)
        return error_set(err, -ENOKEY, "its answer is too long");
    if (code != CURLE_OK)
        return error_set(err, http_may_pass(code) ? -EAGAIN : -ENOKEY, "it is out of reach: %s",
                         *trouble ? trouble : libcurl.easy_strerror(code));
    long status = 0;
    libcurl.easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    return judge(status, body, err);
}

int http_ask(const struct aws_search *search, const struct http_request *request,
             struct buffer *body, struct error *err) {
    if (request->authorization && strpbrk(request->authorization, "\r\n"))
        return error_set(err, -ENOKEY, "the token has more than one line");
    AUTO(buffer) struct buffer line = {0};
    /* libcurl leaves out a header that has no value. */
    buffer_printf(&line, "Authorization:%s%s", request->authorization ? " " : "",
                  request->authorization ?: "");
    buffer_printf(body, "%s", "");
    if (line.failed || body->failed)
        return -ENOMEM;
    CURL *handle = libcurl.easy_init();
    if (!handle)
        return -ENOMEM;
    http_prepare(handle, request->url, search->environment, search->stop);
    struct curl_slist header = {.data = (char *)line.data};
    libcurl.easy_setopt(handle, CURLOPT_HTTPHEADER, &header);
    if (request->form)
        libcurl.easy_setopt(handle, CURLOPT_POSTFIELDS, request->form);
    if (request->skips_proxy)
        libcurl.easy_setopt(handle, CURLOPT_PROXY, "");
    int r = perform(handle, body, err);
    libcurl.easy_cleanup(handle);
    return r;
}
