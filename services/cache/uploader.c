#include "services/cache/uploader.h"

#include <sys/resource.h>
#include <utlist.h>

#include "libs/base/lock.h"
#include "libs/base/log.h"

#define POLL_NS (NS_PER_SECOND / 10)

enum {
    THREAD_COUNT = 4,
    MAX_PENDING = 200000,
    MAX_ATTEMPTS = 5,
    /* Nobody waits for an upload, and a store may have to wait for its bucket. */
    STALL_TIMEOUT_MS = 60000,
    NICENESS = 10,
};

struct job {
    struct job *prev, *next;
    struct publication publication;
    unsigned attempt_count;
};

struct uploader {
    struct uploader_options options;
    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t changed;
    struct job *queue;
    size_t pending_count;
    uint64_t failed_count;
    struct error trouble; /* of the latest that failed */
    bool is_stopping;
    size_t thread_count;
    pthread_t threads[THREAD_COUNT];
};

int uploader_new(const struct uploader_options *options, struct uploader **ret) {
    struct uploader *uploader = malloc(sizeof(*uploader));
    if (!uploader)
        return -ENOMEM;
    *uploader =
        (struct uploader){*options, PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    *ret = uploader;
    return 0;
}

static struct job *await_job(struct uploader *uploader) {
    HOLD(&uploader->mutex);
    while (!uploader->is_stopping &&
           (!uploader->queue || remote_is_away(uploader->options.remote))) {
        if (uploader->queue)
            condition_wait_until(&uploader->changed, &uploader->mutex,
                                 clock_monotonic_ns() + POLL_NS);
        else
            pthread_cond_wait(&uploader->changed, &uploader->mutex);
    }
    struct job *job = uploader->is_stopping ? NULL : uploader->queue;
    if (job)
        DL_DELETE(uploader->queue, job);
    return job;
}

/* Returns 0, an error, or 1 if it is worth another attempt. */
static int attempt(const struct uploader_options *options, struct job *job, struct error *err) {
    struct reapi reapi;
    struct tally tally = {0};
    int r = remote_begin(options->remote, &reapi, err);
    reapi.deadline_ns = 0;
    reapi.client.stall_timeout_ms = STALL_TIMEOUT_MS;
    bool has_begun = r >= 0;
    if (has_begun)
        r = remote_publish(&reapi, options->dir_fd, options->checker, &job->publication, &tally,
                           err);
    /* A store that will not take an entry may serve look-ups well. */
    bool is_refusal = has_begun && (r == -EACCES || r == -ENOBUFS);
    bool is_away = !is_refusal && remote_end(options->remote, r, err);
    job->attempt_count += has_begun;
    /* Something that the manifest names may just have been evicted, or the store be busy. */
    bool is_repeated =
        (is_away || r == -EBADFD || r == -ENOBUFS) && job->attempt_count < MAX_ATTEMPTS;
    bool is_skipped = is_refusal && r == -EACCES;
    tally.remote_upload_count = r >= 0;
    tally.remote_upload_failed_count = r < 0 && !is_repeated && !is_skipped;
    counters_add(options->counters, &tally);
    if (r == -ESTALE)
        error_set(err, r, "an entry's files were evicted or changed here before their upload");
    if (is_repeated && !is_away)
        clock_sleep_ns(POLL_NS);
    return is_repeated ? 1 : r >= 0 || is_skipped ? 0 : r;
}

static void *work(void *argument) {
    struct uploader *uploader = argument;
    setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
    for (struct job *job; (job = await_job(uploader));) {
        struct error err = {0};
        int r = attempt(&uploader->options, job, &err);
        if (r < 0)
            log_warning("upload: %s", error_text(&err, r));
        HOLD(&uploader->mutex);
        if (r > 0)
            DL_APPEND(uploader->queue, job);
        else
            free(job);
        uploader->pending_count -= r <= 0;
        uploader->failed_count += r < 0;
        if (r < 0)
            error_set(&uploader->trouble, r, "%s", error_text(&err, r));
        pthread_cond_broadcast(&uploader->changed);
    }
    return NULL;
}

void uploader_add(struct uploader *uploader, const struct publication *publication) {
    HOLD(&uploader->mutex);
    if (uploader->thread_count < THREAD_COUNT && uploader->thread_count <= uploader->pending_count)
        uploader->thread_count +=
            pthread_create(&uploader->threads[uploader->thread_count], NULL, work, uploader) == 0;
    struct job *job = uploader->pending_count < MAX_PENDING && uploader->thread_count > 0
                          ? calloc(1, sizeof(*job))
                          : NULL;
    if (!job) {
        uploader->failed_count++;
        error_set(&uploader->trouble, 0, "more than %d entries were waiting", MAX_PENDING);
        counters_add(uploader->options.counters, &(struct tally){.remote_upload_failed_count = 1});
        return;
    }
    job->publication = *publication;
    DL_APPEND(uploader->queue, job);
    uploader->pending_count++;
    pthread_cond_broadcast(&uploader->changed);
}

size_t uploader_pending_count(struct uploader *uploader) {
    HOLD(&uploader->mutex);
    return uploader->pending_count;
}

/* Returns whether any is still pending. */
static bool wait_while_it_answers(struct uploader *uploader, int64_t deadline_ns) {
    HOLD(&uploader->mutex);
    while (uploader->pending_count > 0 && !remote_is_away(uploader->options.remote) &&
           condition_wait_until(&uploader->changed, &uploader->mutex, deadline_ns))
        continue;
    return uploader->pending_count > 0;
}

void uploader_flush(struct uploader *uploader, int64_t deadline_ns, struct flush_report *report) {
    struct remote *remote = uploader->options.remote;
    bool may_answer = true;
    while (wait_while_it_answers(uploader, deadline_ns) && clock_monotonic_ns() < deadline_ns &&
           (may_answer = remote_recall(remote)))
        continue;
    struct remote_status status;
    remote_read_status(remote, &status);
    HOLD(&uploader->mutex);
    report->is_under_way |= uploader->pending_count > 0 && may_answer;
    if (uploader->pending_count > 0 || uploader->failed_count > 0 ||
        (report->failed_count > 0 && uploader->trouble.message[0]))
        error_set(&report->trouble, 0, "%s: %s", status.url,
                  uploader->pending_count == 0 ? uploader->trouble.message
                  : status.is_away             ? status.trouble.message
                                               : "the time ran out");
    report->pending_count += uploader->pending_count;
    report->failed_count += MOVE_LEAVING(uploader->failed_count, 0);
}

void uploader_free(struct uploader *uploader) {
    if (!uploader)
        return;
    pthread_mutex_lock(&uploader->mutex);
    uploader->is_stopping = true;
    pthread_cond_broadcast(&uploader->changed);
    pthread_mutex_unlock(&uploader->mutex);
    remote_abort(uploader->options.remote);
    for (size_t i = 0; i < uploader->thread_count; i++)
        pthread_join(uploader->threads[i], NULL);
    if (uploader->pending_count > 0)
        counters_add(uploader->options.counters,
                     &(struct tally){.remote_upload_failed_count = uploader->pending_count});
    for (struct job *job = uploader->queue, *next; job; job = next) {
        next = job->next;
        free(job);
    }
    free(uploader);
}
