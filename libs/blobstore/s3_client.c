#include "libs/blobstore/s3_client.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdarg.h>

#include "libs/base/file.h"
#include "libs/base/lock.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "libs/blobstore/aws_settings.h"
#include "libs/blobstore/caller.h"

#define CREDENTIALS_REFRESH_NS (2 * NS_PER_SECOND)
#define BRIEF_RETRY_NS (750 * NS_PER_MS)
#define CALLER_POLL_NS (50 * NS_PER_MS)

/* When each retry is due, in hundredths of the period. */
static const int retry_marks[] = {1, 8, 32, 100};

enum {
    DEFAULT_RETRY_SECS = 25,
    CONNECT_TIMEOUT_SECS = 3,
    STALL_TIMEOUT_SECS = 15,
    COPY_TIMEOUT_SECS = 600,
    MAX_IDLE_HANDLES = 64,
    MAX_TEXT_BYTES = 1 << 20,
};

struct s3_client {
    struct buffer bucket_url;  /* with the prefix and a final slash */
    struct buffer copy_source; /* the same, as that header has it */
    int root_length;           /* of the URL without the prefix */
    struct buffer prefix;      /* not escaped */
    struct buffer signing;
    const char *authorities;
    int64_t retry_ns;
    struct blob_counters *counters;

    pthread_mutex_t mutex; /* guards all below */
    struct aws_credentials credentials;
    int64_t credentials_ns;
    size_t idle_count;
    CURL *idle[MAX_IDLE_HANDLES]; /* each keeps its connection */
};

void s3_escape(const char *text, bool is_path, struct buffer *out) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if ((*at < 0x80 && isalnum(*at)) || strchr("-._~", *at) || (is_path && *at == '/'))
            buffer_printf(out, "%c", *at);
        else
            buffer_printf(out, "%%%02X", *at);
}

static int locate(struct s3_client *client, const struct s3_blobstore_options *options,
                  struct error *err) {
    const char *bucket = text_after(options->url, "s3://") ?: "";
    int length =
        (int)strspn(bucket, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");
    if (length == 0 || (bucket[length] && bucket[length] != '/'))
        return error_set(err, -EINVAL, "\"%s\" is not s3://BUCKET or s3://BUCKET/PREFIX",
                         options->url);
    AUTO(buffer) struct buffer prefix = {0};
    s3_escape(bucket + length, true, &prefix);
    buffer_printf(&prefix, "%s%s/", text_ends_with(bucket, "/") ? "" : "/", options->area);

    const char *region = aws_variable("AWS_REGION", "AWS_DEFAULT_REGION") ?: "us-east-1";
    const char *endpoint =
        options->endpoint ?: aws_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    const char *domain = text_after(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    if (endpoint && !text_after(endpoint, "http://") && !text_after(endpoint, "https://"))
        return error_set(err, -EINVAL,
                         "the S3 endpoint \"%s\" starts with neither http:// nor https://",
                         endpoint);
    struct buffer *url = &client->bucket_url;
    if (endpoint)
        buffer_printf(url, "%s%s%.*s", endpoint, text_ends_with(endpoint, "/") ? "" : "/", length,
                      bucket);
    else if (memchr(bucket, '.', (size_t)length)) /* no certificate covers such a host */
        buffer_printf(url, "https://s3.%s.%s/%.*s", region, domain, length, bucket);
    else
        buffer_printf(url, "https://%.*s.s3.%s.%s", length, bucket, region, domain);
    if (prefix.failed)
        return -ENOMEM;
    client->root_length = (int)url->size + 1;
    buffer_printf(url, "%s", prefix.data);
    const char *path = bucket + length + (bucket[length] == '/');
    buffer_printf(&client->prefix, "%s%s%s/", path, !*path || text_ends_with(path, "/") ? "" : "/",
                  options->area);
    buffer_printf(&client->copy_source, "/%.*s%s", length, bucket, prefix.data);
    buffer_printf(&client->signing, "aws:amz:%s:s3", region);
    return url->failed || client->prefix.failed || client->copy_source.failed ||
                   client->signing.failed
               ? -ENOMEM
               : 0;
}

int s3_client_new(const struct s3_blobstore_options *options, struct s3_client **ret,
                  struct error *err) {
    struct s3_client *client = malloc(sizeof(*client));
    if (!client)
        return -ENOMEM;
    *client = (struct s3_client){
        .authorities = aws_variable("AWS_CA_BUNDLE", NULL),
        .retry_ns = (options->retry_seconds ?: DEFAULT_RETRY_SECS) * NS_PER_SECOND,
        .counters = options->counters,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    curl_global_init(CURL_GLOBAL_DEFAULT);
    int r = locate(client, options, err) ?: aws_credentials_load(&client->credentials, err);
    if (r == 0)
        *ret = MOVE(client);
    s3_client_free(client);
    return r;
}

void s3_client_free(struct s3_client *client) {
    if (!client)
        return;
    while (client->idle_count > 0)
        curl_easy_cleanup(client->idle[--client->idle_count]);
    curl_global_cleanup();
    aws_credentials_cleanup(&client->credentials);
    buffer_cleanup(&client->bucket_url);
    buffer_cleanup(&client->copy_source);
    buffer_cleanup(&client->prefix);
    buffer_cleanup(&client->signing);
    free(client);
}

const char *s3_client_prefix(const struct s3_client *client) {
    return (const char *)client->prefix.data;
}

/* --- One attempt. */

struct attempt {
    struct s3_client *client;
    const struct s3_request *request;
    struct s3_response *response;
    CURL *handle;
    struct curl_slist *headers;
    bool lacks_memory;
    uint64_t sent;
    int spool_result;
};

__attribute__((format(printf, 2, 3))) static void add_header(struct attempt *attempt,
                                                             const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *line;
    line = vasprintf(&line, format, arguments) < 0 ? NULL : line;
    va_end(arguments);
    struct curl_slist *longer = line ? curl_slist_append(attempt->headers, line) : NULL;
    attempt->headers = longer ?: attempt->headers;
    attempt->lacks_memory |= !longer;
    free(line);
}

/* Takes a handle, and gives it the credentials. Those from a file may have been replaced. */
static bool begin(struct attempt *attempt) {
    struct s3_client *client = attempt->client;
    HOLD(&client->mutex);
    if (clock_monotonic_ns() - client->credentials_ns > CREDENTIALS_REFRESH_NS) {
        AUTO(aws_credentials) struct aws_credentials other;
        if (aws_credentials_load(&other, NULL) == 0) {
            struct aws_credentials old = client->credentials;
            client->credentials = other;
            other = old;
        }
        client->credentials_ns = clock_monotonic_ns();
    }
    attempt->handle = client->idle_count ? client->idle[--client->idle_count] : curl_easy_init();
    if (!attempt->handle)
        return false;
    curl_easy_setopt(attempt->handle, CURLOPT_USERNAME, client->credentials.key_id);
    curl_easy_setopt(attempt->handle, CURLOPT_PASSWORD, client->credentials.secret);
    if (client->credentials.session_token)
        add_header(attempt, "x-amz-security-token: %s", client->credentials.session_token);
    return true;
}

static void attempt_cleanup(struct attempt *attempt) {
    struct s3_client *client = attempt->client;
    if (attempt->handle)
        curl_easy_reset(attempt->handle);
    curl_slist_free_all(attempt->headers);
    pthread_mutex_lock(&client->mutex);
    if (attempt->handle && client->idle_count < MAX_IDLE_HANDLES)
        client->idle[client->idle_count++] = MOVE(attempt->handle);
    pthread_mutex_unlock(&client->mutex);
    curl_easy_cleanup(attempt->handle);
}

static uint64_t body_size(const struct s3_request *request) {
    return request->upload ? request->upload->size : request->text.size;
}

static size_t give_body(char *data, size_t one, size_t size, void *context) {
    struct attempt *attempt = context;
    const struct s3_request *request = attempt->request;
    uint64_t rest = body_size(request) - attempt->sent;
    size = rest < size ? rest : size;
    if (request->upload)
        attempt->spool_result = fd_read_at(request->upload->fd, attempt->sent, data, size);
    else if (size > 0)
        memcpy(data, (const char *)request->text.data + attempt->sent, size);
    attempt->sent += size;
    return attempt->spool_result < 0 ? CURL_READFUNC_ABORT : size;
}

static size_t take_body(char *data, size_t one, size_t size, void *context) {
    struct attempt *attempt = context;
    struct s3_spool *download = attempt->request->download;
    struct buffer *body = &attempt->response->body;
    long status = 0;
    curl_easy_getinfo(attempt->handle, CURLINFO_RESPONSE_CODE, &status);
    if (download && status / 100 == 2) {
        download->size += size;
        attempt->spool_result = fd_write_all(download->fd, (struct span){data, size});
    } else if (body->size < MAX_TEXT_BYTES) {
        buffer_printf(body, "%.*s", (int)size, data);
    }
    return attempt->spool_result < 0 ? 0 : size;
}

static int is_stopped(void *stop, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                      curl_off_t sent) {
    return *(const atomic_bool *)stop;
}

static void describe(struct attempt *attempt) {
    const struct s3_client *client = attempt->client;
    const struct s3_request *request = attempt->request;
    CURL *handle = attempt->handle;
    AUTO(buffer) struct buffer url = {0};
    buffer_printf(&url, "%.*s%s%s%s",
                  request->key ? (int)client->bucket_url.size : client->root_length,
                  client->bucket_url.data, request->key ?: "", request->query ? "?" : "",
                  request->query ?: "");
    struct digest digest = request->upload ? request->upload_digest : sha256_of(request->text);
    add_header(attempt, "x-amz-content-sha256: %s", digest_to_hex(&digest).text);
    if (request->copies_itself)
        add_header(attempt, "x-amz-copy-source: %s%s", client->copy_source.data, request->key);
    for (size_t i = 0; i < ARRAY_SIZE(request->headers) && request->headers[i]; i++)
        add_header(attempt, "%s", request->headers[i]);
    attempt->lacks_memory |= url.failed;

    curl_easy_setopt(handle, CURLOPT_URL, url.data);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, attempt->headers);
    curl_easy_setopt(handle, CURLOPT_AWS_SIGV4, client->signing.data);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(handle, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    if (*request->method == 'P') {
        curl_easy_setopt(handle, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)body_size(request));
        curl_easy_setopt(handle, CURLOPT_READFUNCTION, give_body);
        curl_easy_setopt(handle, CURLOPT_READDATA, attempt);
        /* Or it would wait a round trip for "100 Continue". */
        curl_easy_setopt(handle, CURLOPT_EXPECT_100_TIMEOUT_MS, 1L);
    }
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, attempt);
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 128L * 1024);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_SECS);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME,
                     (long)(request->copies_itself ? COPY_TIMEOUT_SECS : STALL_TIMEOUT_SECS));
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, (long)!request->stop);
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_stopped);
    curl_easy_setopt(handle, CURLOPT_XFERINFODATA, request->stop);
    if (client->authorities)
        curl_easy_setopt(handle, CURLOPT_CAINFO, client->authorities);
}

static const char *header_of(CURL *handle, const char *name) {
    struct curl_header *header;
    return curl_easy_header(handle, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                     : "";
}

static void read_headers(CURL *handle, struct s3_response *response) {
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &response->status);
    const char *total = strchr(header_of(handle, "Content-Range"), '/');
    response->object_size =
        strtoull(total ? total + 1 : header_of(handle, "Content-Length"), NULL, 10);
    snprintf(response->etag, sizeof(response->etag), "%s", header_of(handle, "ETag"));
    time_t written = curl_getdate(header_of(handle, "Last-Modified"), NULL);
    time_t now = curl_getdate(header_of(handle, "Date"), NULL);
    response->server_time = now < 0 ? time(NULL) : now;
    response->age_seconds = written < 0 ? 0 : response->server_time - written;
}

bool s3_response_find(const struct s3_response *response, const char *element, char *ret,
                      size_t size) {
    char tag[64];
    snprintf(tag, sizeof(tag), "<%s>", element);
    const char *start = response->body.size ? strstr((const char *)response->body.data, tag) : NULL;
    start = start ? start + strlen(tag) : "";
    return (size_t)snprintf(ret, size, "%.*s", (int)strcspn(start, "<"), start) < size && *ret;
}

static int judge(const struct s3_request *request, const struct s3_response *response,
                 bool *ret_may_pass, struct error *err) {
    char code[64];
    char message[512];
    /* A copy that fails after its headers has the status 200. */
    bool has_code = s3_response_find(response, "Code", code, sizeof(code));
    s3_response_find(response, "Message", message, sizeof(message));
    long status = response->status;
    if (status / 100 == 2 && !has_code)
        return 0;
    if (status == 404 && (!has_code || strcmp(code, "NoSuchKey") == 0))
        return error_set(err, -ENOENT, "there is no %s", request->key ?: "such bucket");
    *ret_may_pass = status / 100 == 2 || status == 408 || status == 409 || status == 429 ||
                    (status >= 500 && status != 501) || strcmp(code, "RequestTimeout") == 0;
    bool is_transient = *ret_may_pass || status == 412 || strcmp(code, "NoSuchUpload") == 0;
    return error_set(err, is_transient ? -EAGAIN : -EIO, "S3 answered a %s with %ld %s: %s",
                     request->method, status, code, *message ? message : "no message");
}

static int try_once(struct s3_client *client, const struct s3_request *request,
                    struct s3_response *response, bool *ret_may_pass, struct error *err) {
    s3_response_cleanup(response);
    *response = (struct s3_response){0};
    if (request->download) {
        request->download->size = 0;
        lseek(request->download->fd, 0, SEEK_SET);
    }
    char trouble[CURL_ERROR_SIZE] = "";
    AUTO(attempt) struct attempt attempt = {client, request, .response = response};
    if (!begin(&attempt))
        return -ENOMEM;
    describe(&attempt);
    if (attempt.lacks_memory)
        return -ENOMEM;
    counter_add(&client->counters->s3_request_count, 1);
    curl_easy_setopt(attempt.handle, CURLOPT_ERRORBUFFER, trouble);
    CURLcode code = curl_easy_perform(attempt.handle);
    if (attempt.spool_result < 0)
        return error_set(err, -EAGAIN, "spool on the disk: %s", strerror(-attempt.spool_result));
    if (code == CURLE_OK) {
        read_headers(attempt.handle, response);
        return judge(request, response, ret_may_pass, err);
    }
    *ret_may_pass = code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE &&
                    code != CURLE_URL_MALFORMAT && code != CURLE_ABORTED_BY_CALLBACK;
    return error_set(err, *ret_may_pass ? -EAGAIN : -EIO, "S3 is out of reach: %s",
                     *trouble ? trouble : curl_easy_strerror(code));
}

/* --- Retries. */

/* Returns false as soon as the answer is no longer wanted. */
static bool pause_until(int64_t due_ns, const struct s3_request *request,
                        const struct blob_caller *caller) {
    while (!(request->stop && *request->stop) && (!caller || caller->is_waiting(caller->context))) {
        int64_t left_ns = due_ns - clock_monotonic_ns();
        if (left_ns <= 0)
            return true;
        clock_sleep_ns(left_ns < CALLER_POLL_NS ? left_ns : CALLER_POLL_NS);
    }
    return false;
}

int s3_client_send(struct s3_client *client, const struct s3_request *request,
                   struct s3_response *response, struct error *err) {
    struct blob_caller *caller = blob_caller_get();
    int64_t start_ns = clock_monotonic_ns();
    bool is_patient = caller ? !caller->has_waited : request->stop != NULL;
    int64_t period_ns = is_patient ? client->retry_ns : BRIEF_RETRY_NS;
    /* Up to a tenth less, so that replicas do not all come back at once. */
    int64_t step_ns = period_ns / 100 - period_ns / 1000 * (start_ns / 1000 % 256) / 256;
    for (size_t retry = 0;; retry++) {
        bool may_pass = false;
        struct error own = {0};
        int r = try_once(client, request, response, &may_pass, &own);
        bool is_spent =
            retry == ARRAY_SIZE(retry_marks) || clock_monotonic_ns() - start_ns > period_ns;
        if (may_pass && is_spent && caller)
            caller->has_waited = true;
        if (!may_pass || is_spent ||
            !pause_until(start_ns + retry_marks[retry] * step_ns, request, caller)) {
            counter_add(&client->counters->s3_error_count, r < 0 && r != -ENOENT);
            return r < 0 ? error_set(err, r, "%s", own.message) : 0;
        }
        counter_add(&client->counters->s3_retry_count, 1);
    }
}

void s3_response_cleanup(struct s3_response *response) {
    buffer_cleanup(&response->body);
}
