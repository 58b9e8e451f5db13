#include "libs/blobstore/s3_client.h"

#include <stdarg.h>

#include "libs/base/file.h"
#include "libs/base/lock.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "libs/blobstore/aws_keeper.h"
#include "libs/blobstore/aws_settings.h"
#include "libs/blobstore/caller.h"
#include "libs/blobstore/http.h"

#define BRIEF_RETRY_NS (750 * NS_PER_MS)
#define CALLER_POLL_NS (50 * NS_PER_MS)

/* When each retry is due, in hundredths of the period. */
static const int retry_marks[] = {1, 8, 32, 100};

enum {
    DEFAULT_RETRY_SECS = 25,
    STALL_TIMEOUT_SECS = 15,
    COPY_TIMEOUT_SECS = 600,
    MAX_IDLE_HANDLES = 256,
    MAX_TEXT_BYTES = 1 << 20,
};

struct s3_client {
    struct buffer bucket_url;  /* with the prefix and a final slash */
    struct buffer copy_source; /* the same, as that header has it */
    int root_length;           /* of the URL without the prefix */
    struct buffer prefix;      /* not escaped */
    struct buffer signing;
    struct buffer environment;
    struct aws_keeper *keeper;
    bool is_direct;
    int64_t retry_ns;
    struct blob_counters *counters;

    pthread_mutex_t mutex; /* guards all below */
    size_t idle_count;
    CURL *idle[MAX_IDLE_HANDLES]; /* each keeps its connection */
};

static int locate(struct s3_client *client, const struct s3_blobstore_options *options,
                  struct error *err) {
    const char *bucket = text_after(options->url, "s3://") ?: "";
    int length =
        (int)strspn(bucket, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");
    if (bucket[length] != '/' && strchr(bucket, '@'))
        return error_set(err, -EINVAL, "an s3:// URL takes no keys; use AWS's variables");
    if (length == 0 || (bucket[length] && bucket[length] != '/'))
        return error_set(err, -EINVAL, "\"%s\" is not s3://BUCKET or s3://BUCKET/PREFIX",
                         options->url);
    AUTO(buffer) struct buffer prefix = {0};
    aws_escape(bucket + length, true, &prefix);
    buffer_printf(&prefix, "%s%s/", text_ends_with(bucket, "/") ? "" : "/", options->area);

    struct span environment = buffer_span(&client->environment);
    const char *region = aws_region(environment);
    const char *endpoint =
        options->endpoint ?: aws_variable(environment, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    const char *domain = aws_domain(region);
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

static int set_up(struct s3_client *client, const struct s3_blobstore_options *options,
                  struct error *err) {
    if (options->environment.size > 0)
        buffer_append(&client->environment, options->environment.data, options->environment.size);
    else
        aws_environment_of_self(&client->environment);
    if (client->environment.failed)
        return -ENOMEM;
    int r = locate(client, options, err);
    if (r < 0)
        return r;
    r = libcurl_load(err);
    if (r < 0)
        return r;
    return aws_keeper_new(buffer_span(&client->environment), &client->keeper);
}

int s3_client_new(const struct s3_blobstore_options *options, struct s3_client **ret,
                  struct error *err) {
    struct s3_client *client = malloc(sizeof(*client));
    if (!client)
        return -ENOMEM;
    *client = (struct s3_client){
        .is_direct = options->is_direct,
        .retry_ns = (options->retry_seconds ?: DEFAULT_RETRY_SECS) * NS_PER_SECOND,
        .counters = options->counters,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    int r = set_up(client, options, err);
    if (r == 0)
        *ret = MOVE(client);
    s3_client_free(client);
    return r;
}

void s3_client_free(struct s3_client *client) {
    if (!client)
        return;
    while (client->idle_count > 0)
        libcurl.easy_cleanup(client->idle[--client->idle_count]);
    aws_keeper_free(client->keeper);
    buffer_cleanup(&client->environment);
    buffer_cleanup(&client->bucket_url);
    buffer_cleanup(&client->copy_source);
    buffer_cleanup(&client->prefix);
    buffer_cleanup(&client->signing);
    free(client);
}

const char *s3_client_prefix(const struct s3_client *client) {
    return (const char *)client->prefix.data;
}

static const atomic_bool *stop_of(const struct s3_request *request) {
    const struct blob_caller *caller = blob_caller_get();
    return request->stop ?: caller ? caller->stop : NULL;
}

/* Fails if the answer to a request comes too late for its caller. */
static int check_limits(const struct s3_request *request, struct error *err) {
    const struct blob_caller *caller = blob_caller_get();
    const atomic_bool *stop = stop_of(request);
    if (stop && *stop)
        return error_set(err, -ECANCELED, "the client is shutting down");
    if (caller && caller->deadline_ns && clock_monotonic_ns() >= caller->deadline_ns)
        return error_set(err, -ETIMEDOUT, "S3 took too long to answer");
    return 0;
}

/* The same, and also if the caller has gone. */
static int check_patience(const void *request, struct error *err) {
    const struct blob_caller *caller = blob_caller_get();
    if (caller && caller->is_waiting && !caller->is_waiting(caller->context))
        return error_set(err, -EAGAIN, "the caller has gone");
    return check_limits(request, err);
}

/* --- One attempt. */

/* What a failed one says of the next. */
enum outlook {
    OUTLOOK_HOPELESS,
    OUTLOOK_MAY_PASS,
    OUTLOOK_NEEDS_OTHER_CREDENTIALS,
};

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
    struct curl_slist *longer = line ? libcurl.slist_append(attempt->headers, line) : NULL;
    attempt->headers = longer ?: attempt->headers;
    attempt->lacks_memory |= !longer;
    free(line);
}

static CURL *take_idle_handle(struct s3_client *client) {
    HOLD(&client->mutex);
    return client->idle_count ? client->idle[--client->idle_count] : NULL;
}

static void sign(struct attempt *attempt, const struct aws_credentials *credentials) {
    libcurl.easy_setopt(attempt->handle, CURLOPT_AWS_SIGV4, attempt->client->signing.data);
    libcurl.easy_setopt(attempt->handle, CURLOPT_USERNAME, credentials->key_id);
    libcurl.easy_setopt(attempt->handle, CURLOPT_PASSWORD, credentials->secret);
    if (credentials->session_token)
        add_header(attempt, "x-amz-security-token: %s", credentials->session_token);
}

static void attempt_cleanup(struct attempt *attempt) {
    struct s3_client *client = attempt->client;
    if (attempt->handle)
        libcurl.easy_reset(attempt->handle);
    libcurl.slist_free_all(attempt->headers);
    pthread_mutex_lock(&client->mutex);
    if (attempt->handle && client->idle_count < MAX_IDLE_HANDLES)
        client->idle[client->idle_count++] = MOVE(attempt->handle);
    pthread_mutex_unlock(&client->mutex);
    libcurl.easy_cleanup(attempt->handle);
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
    libcurl.easy_getinfo(attempt->handle, CURLINFO_RESPONSE_CODE, &status);
    if (download && status / 100 == 2) {
        download->size += size;
        attempt->spool_result = fd_write_all(download->fd, (struct span){data, size});
    } else if (body->size < MAX_TEXT_BYTES) {
        buffer_printf(body, "%.*s", (int)size, data);
    }
    return attempt->spool_result < 0 ? 0 : size;
}

static void set_timeouts(CURL *handle, const struct s3_request *request) {
    const struct blob_caller *caller = blob_caller_get();
    long stall_secs = request->copies_itself ? COPY_TIMEOUT_SECS : STALL_TIMEOUT_SECS;
    if (caller && caller->stall_timeout_ms)
        stall_secs = (caller->stall_timeout_ms + 999L) / 1000;
    libcurl.easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    libcurl.easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, stall_secs);
    if (!caller || !caller->deadline_ns)
        return;
    /* It is rounded up, so that the deadline has passed when libcurl gives up. */
    long left_ms = (caller->deadline_ns - clock_monotonic_ns()) / NS_PER_MS + 2;
    libcurl.easy_setopt(handle, CURLOPT_TIMEOUT_MS, left_ms > 0 ? left_ms : 1L);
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
    if (attempt->lacks_memory)
        return;

    http_prepare(handle, (const char *)url.data, buffer_span(&client->environment),
                 stop_of(request));
    libcurl.easy_setopt(handle, CURLOPT_HTTPHEADER, attempt->headers);
    libcurl.easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    libcurl.easy_setopt(handle, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    if (*request->method == 'P') {
        libcurl.easy_setopt(handle, CURLOPT_UPLOAD, 1L);
        libcurl.easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)body_size(request));
        libcurl.easy_setopt(handle, CURLOPT_READFUNCTION, give_body);
        libcurl.easy_setopt(handle, CURLOPT_READDATA, attempt);
        /* Or it would wait a round trip for "100 Continue". */
        libcurl.easy_setopt(handle, CURLOPT_EXPECT_100_TIMEOUT_MS, 1L);
    }
    libcurl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
    libcurl.easy_setopt(handle, CURLOPT_WRITEDATA, attempt);
    libcurl.easy_setopt(handle, CURLOPT_BUFFERSIZE, 128L * 1024);
    set_timeouts(handle, request);
}

static const char *header_of(CURL *handle, const char *name) {
    struct curl_header *header;
    return libcurl.easy_header(handle, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : "";
}

static void read_headers(CURL *handle, struct s3_response *response) {
    libcurl.easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &response->status);
    const char *total = strchr(header_of(handle, "Content-Range"), '/');
    response->object_size =
        strtoull(total ? total + 1 : header_of(handle, "Content-Length"), NULL, 10);
    snprintf(response->etag, sizeof(response->etag), "%s", header_of(handle, "ETag"));
    time_t written = libcurl.getdate(header_of(handle, "Last-Modified"), NULL);
    time_t now = libcurl.getdate(header_of(handle, "Date"), NULL);
    response->server_time = now < 0 ? time(NULL) : now;
    response->age_seconds = written < 0 ? 0 : response->server_time - written;
}

bool s3_response_find(const struct s3_response *response, const char *element, char *ret,
                      size_t size) {
    const char *xml = response->body.size ? (const char *)response->body.data : NULL;
    return aws_find_element(xml, element, ret, size);
}

static bool says_expired(const char *code) {
    return strcmp(code, "ExpiredToken") == 0 || strcmp(code, "TokenRefreshRequired") == 0;
}

/* The answer to a HEAD has no body, and so no code. Amazon's status for an expired token is 400. */
static bool blames_credentials(long status, const char *code) {
    if (status == 400)
        return !*code || says_expired(code) || strcmp(code, "InvalidToken") == 0;
    return status == 401 || (status == 403 && strcmp(code, "AccessDenied") != 0);
}

static int result_of_refusal(const struct s3_client *client, long status, const char *code) {
    if (!client->is_direct)
        return says_expired(code) || (status == 400 && !*code) ? -EAGAIN : -EIO;
    if (blames_credentials(status, code))
        return -ENOKEY;
    return status == 403 ? -EACCES : -EIO;
}

static int judge(const struct attempt *attempt, enum outlook *ret_outlook, struct error *err) {
    const struct s3_request *request = attempt->request;
    const struct s3_response *response = attempt->response;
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
    bool may_pass = status / 100 == 2 || status == 408 || status == 409 || status == 429 ||
                    (status >= 500 && status != 501) || strcmp(code, "RequestTimeout") == 0;
    if (may_pass)
        *ret_outlook = OUTLOOK_MAY_PASS;
    else if (blames_credentials(status, code))
        *ret_outlook = OUTLOOK_NEEDS_OTHER_CREDENTIALS;
    bool is_transient = may_pass || status == 412 || strcmp(code, "NoSuchUpload") == 0;
    return error_set(err, is_transient ? -EAGAIN : result_of_refusal(attempt->client, status, code),
                     "S3 answered a %s with %ld %s: %s", request->method, status, code,
                     *message ? message : "no message");
}

static int try_once(struct s3_client *client, const struct s3_request *request,
                    const struct aws_credentials *credentials, struct s3_response *response,
                    enum outlook *ret_outlook, struct error *err) {
    *ret_outlook = OUTLOOK_HOPELESS;
    s3_response_cleanup(response);
    *response = (struct s3_response){0};
    if (request->download) {
        request->download->size = 0;
        lseek(request->download->fd, 0, SEEK_SET);
    }
    int r = check_limits(request, err);
    if (r < 0)
        return r;
    char trouble[CURL_ERROR_SIZE] = "";
    AUTO(attempt) struct attempt attempt = {client, request, .response = response};
    attempt.handle = take_idle_handle(client) ?: libcurl.easy_init();
    if (!attempt.handle)
        return -ENOMEM;
    sign(&attempt, credentials);
    describe(&attempt);
    if (attempt.lacks_memory)
        return -ENOMEM;
    counter_add(&client->counters->s3_request_count, 1);
    libcurl.easy_setopt(attempt.handle, CURLOPT_ERRORBUFFER, trouble);
    CURLcode code = libcurl.easy_perform(attempt.handle);
    if (attempt.spool_result < 0)
        return error_set(err, -EAGAIN, "spool on the disk: %s", strerror(-attempt.spool_result));
    if (code == CURLE_OK) {
        read_headers(attempt.handle, response);
        return judge(&attempt, ret_outlook, err);
    }
    r = check_limits(request, err);
    if (r < 0)
        return r;
    bool may_pass = http_may_pass(code);
    *ret_outlook = may_pass ? OUTLOOK_MAY_PASS : OUTLOOK_HOPELESS;
    return error_set(err, may_pass ? -EAGAIN : -EIO, "S3 is out of reach: %s",
                     *trouble ? trouble : libcurl.easy_strerror(code));
}

/* --- Retries. */

static int get_credentials(struct s3_client *client, const struct s3_request *request,
                           const struct aws_credentials *refused, struct aws_credentials *ret,
                           enum outlook *ret_outlook, struct error *err) {
    int r = aws_keeper_get(client->keeper, refused, check_patience, request, ret, err);
    *ret_outlook = r == -EAGAIN ? OUTLOOK_MAY_PASS : OUTLOOK_HOPELESS;
    return r == -ENOKEY && !client->is_direct ? -EIO : r;
}

/* Tries again at once if the credentials are refused, and others are to be had. */
static int try_with_credentials(struct s3_client *client, const struct s3_request *request,
                                struct s3_response *response, enum outlook *ret_outlook,
                                struct error *err) {
    AUTO(aws_credentials) struct aws_credentials first = {0};
    int r = get_credentials(client, request, NULL, &first, ret_outlook, err);
    if (r < 0)
        return r;
    int outcome = try_once(client, request, &first, response, ret_outlook, err);
    if (*ret_outlook != OUTLOOK_NEEDS_OTHER_CREDENTIALS)
        return outcome;
    AUTO(aws_credentials) struct aws_credentials second = {0};
    r = get_credentials(client, request, &first, &second, ret_outlook, err);
    if (r < 0)
        return r;
    if (!aws_credentials_equal(&first, &second))
        return try_once(client, request, &second, response, ret_outlook, err);
    *ret_outlook = outcome == -EAGAIN ? OUTLOOK_MAY_PASS : OUTLOOK_HOPELESS;
    return outcome;
}

/* Returns false as soon as the answer is no longer wanted. */
static bool pause_until(int64_t due_ns, const struct s3_request *request) {
    while (check_patience(request, NULL) == 0) {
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
    size_t max_retries = caller && caller->deadline_ns ? 1 : ARRAY_SIZE(retry_marks);
    /* Up to a tenth less, so that replicas do not all come back at once. */
    int64_t step_ns = period_ns / 100 - period_ns / 1000 * (start_ns / 1000 % 256) / 256;
    for (size_t retry = 0;; retry++) {
        enum outlook outlook;
        struct error own = {0};
        int r = try_with_credentials(client, request, response, &outlook, &own);
        bool may_pass = outlook == OUTLOOK_MAY_PASS;
        bool is_spent = retry == max_retries || clock_monotonic_ns() - start_ns > period_ns;
        if (may_pass && is_spent && caller)
            caller->has_waited = true;
        if (!may_pass || is_spent ||
            !pause_until(start_ns + retry_marks[retry] * step_ns, request)) {
            counter_add(&client->counters->s3_error_count, r < 0 && r != -ENOENT);
            return r < 0 ? error_set(err, r, "%s", own.message) : 0;
        }
        counter_add(&client->counters->s3_retry_count, 1);
    }
}

void s3_response_cleanup(struct s3_response *response) {
    buffer_cleanup(&response->body);
}
