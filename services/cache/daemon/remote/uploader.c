#include "services/cache/daemon/remote/uploader.h"

#include <sys/resource.h>
#include <utlist.h>

#include "libs/base/lock.h"
#include "libs/base/log.h"

#define POLL_NS (NS_PER_SECOND / 10)
#define MAX_PAUSE_NS (30 * NS_PER_SECOND)
#define FLUSH_STEP_NS (NS_PER_SECOND / 2)

enum {
    /* An upload takes five round trips, so a far store needs more at a time. */
    NEAR_THREAD_COUNT = 4,
    FAR_THREAD_COUNT = 48,
    MAX_PENDING = 200000,
    MAX_ATTEMPTS = 3,
    MAX_OUTAGE_ATTEMPTS = 100,
    /* Nobody waits for an upload, and a store may have to wait for its bucket. */
    STALL_TIMEOUT_MS = 30000,
    NICENESS = 10,
};

struct job {
    struct job *prev, *next;
    struct upload upload;
    struct upload_task *task; /* in the place of that; or NULL */
    unsigned attempt_count;
};

struct uploader {
    struct uploader_options options;
    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t has_work;
    pthread_cond_t is_empty;
    struct job *queue;
    size_t pending_count;
    size_t running_count;
    bool is_running_task;
    uint64_t failed_count;
    int64_t failing_since_ns; /* 0 after a success */
    int64_t failed_at_ns;
    int64_t paused_until_ns;
    struct error trouble; /* the latest */
    bool is_stopping;
    size_t thread_count;
    pthread_t threads[FAR_THREAD_COUNT];
};

int uploader_new(const struct uploader_options *options, struct uploader **ret) {
    struct uploader *uploader = malloc(sizeof(*uploader));
    if (!uploader)
        return -ENOMEM;
    *uploader = (struct uploader){*options, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                  .is_empty = PTHREAD_COND_INITIALIZER};
    *ret = uploader;
    return 0;
}

static bool is_held_up(const struct uploader *uploader) {
    return clock_monotonic_ns() < uploader->paused_until_ns ||
           (uploader->queue->task && uploader->running_count > 0) || uploader->is_running_task ||
           remote_is_away(uploader->options.remote);
}

static struct job *await_job(struct uploader *uploader) {
    HOLD(&uploader->mutex);
    while (!uploader->is_stopping && (!uploader->queue || is_held_up(uploader))) {
        if (uploader->queue)
            condition_wait_until(&uploader->has_work, &uploader->mutex,
                                 clock_monotonic_ns() + POLL_NS);
        else
            pthread_cond_wait(&uploader->has_work, &uploader->mutex);
    }
    struct job *job = uploader->is_stopping ? NULL : uploader->queue;
    if (!job)
        return NULL;
    DL_DELETE(uploader->queue, job);
    uploader->running_count++;
    uploader->is_running_task = job->task;
    if (uploader->queue)
        pthread_cond_signal(&uploader->has_work);
    return job;
}

static void job_free(struct job *job) {
    if (job->task)
        job->task->end(job->task);
    free(job);
}

/* A client that may not write has nothing to do, which is no failure. */
static int attempt(const struct uploader_options *options, const struct job *job,
                   struct error *err) {
    struct reapi reapi;
    struct tally tally = {0};
    int r = remote_begin(options->remote, &reapi, err);
    if (r < 0)
        return r;
    reapi.deadline_ns = 0;
    reapi.client.stall_timeout_ms = STALL_TIMEOUT_MS;
    r = job->task
            ? job->task->run(job->task, &reapi, err)
            : remote_upload(&reapi, options->store, options->validator, &job->upload, &tally, err);
    tally.remote_upload_count = r >= 0 && !job->task && !job->upload.is_proof;
    counters_add(local_store_counters(options->store), &tally);
    if (r == -ESTALE)
        error_set(err, r, "an entry's files were evicted or changed here before their upload");
    return r == -EACCES ? 0 : r;
}

/* With the mutex held. */
static void note_failure(struct uploader *uploader, int64_t start_ns, int result,
                         const struct error *err) {
    uploader->failing_since_ns = uploader->failing_since_ns ?: start_ns;
    uploader->failed_at_ns = clock_monotonic_ns();
    error_set(&uploader->trouble, result, "%s", error_text(err, result));
}

/* With the mutex held. A store that takes no uploads may serve look-ups well, so this pause is the
 * uploads' own. Returns whether the job is worth another attempt. */
static bool back_off(struct uploader *uploader, struct job *job, int result) {
    bool is_outage =
        result == -EAGAIN || result == -ETIMEDOUT || result == -ENOKEY || result == -ECANCELED;
    int64_t now_ns = clock_monotonic_ns();
    int64_t pause_ns = is_outage ? POLL_NS + (now_ns - uploader->failing_since_ns) / 2 : POLL_NS;
    uploader->paused_until_ns = now_ns + (pause_ns < MAX_PAUSE_NS ? pause_ns : MAX_PAUSE_NS);
    return result != -ESTALE &&
           ++job->attempt_count < (is_outage ? MAX_OUTAGE_ATTEMPTS : MAX_ATTEMPTS);
}

static void *work(void *argument) {
    struct uploader *uploader = argument;
    setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
    for (struct job *job; (job = await_job(uploader));) {
        struct error err = {0};
        int64_t start_ns = clock_monotonic_ns();
        int r = attempt(&uploader->options, job, &err);
        HOLD(&uploader->mutex);
        uploader->running_count--;
        uploader->is_running_task = false;
        if (r >= 0)
            uploader->failing_since_ns = uploader->paused_until_ns = 0;
        else if (r == -ESTALE) /* which says nothing of the store */
            uploader->trouble = err;
        else if (r != -EHOSTDOWN)
            note_failure(uploader, start_ns, r, &err);
        if (r == -EHOSTDOWN || (r < 0 && back_off(uploader, job, r))) {
            DL_APPEND(uploader->queue, job);
            continue;
        }
        job_free(job);
        if (--uploader->pending_count == 0)
            pthread_cond_broadcast(&uploader->is_empty);
        if (r < 0) {
            log_warning("upload: %s", uploader->trouble.message);
            uploader->failed_count++;
            counters_add(local_store_counters(uploader->options.store),
                         &(struct tally){.remote_upload_failed_count = 1});
        }
    }
    return NULL;
}

static bool add_job(struct uploader *uploader, struct job content) {
    bool is_far = wait_policy_distance_ns(remote_policy(uploader->options.remote)) > 0;
    HOLD(&uploader->mutex);
    if (uploader->thread_count < (is_far ? FAR_THREAD_COUNT : NEAR_THREAD_COUNT) &&
        uploader->thread_count <= uploader->pending_count)
        uploader->thread_count +=
            pthread_create(&uploader->threads[uploader->thread_count], NULL, work, uploader) == 0;
    struct job *job = uploader->pending_count < MAX_PENDING && uploader->thread_count > 0
                          ? calloc(1, sizeof(*job))
                          : NULL;
    if (!job) {
        uploader->failed_count++;
        error_set(&uploader->trouble, 0, "more than %d entries were waiting", MAX_PENDING);
        counters_add(local_store_counters(uploader->options.store),
                     &(struct tally){.remote_upload_failed_count = 1});
        return false;
    }
    *job = content;
    DL_APPEND(uploader->queue, job);
    uploader->pending_count++;
    pthread_cond_signal(&uploader->has_work);
    return true;
}

void uploader_add(struct uploader *uploader, const struct upload *upload) {
    add_job(uploader, (struct job){.upload = *upload});
}

void uploader_add_task(struct uploader *uploader, struct upload_task *task) {
    if (!add_job(uploader, (struct job){.task = task}))
        task->end(task);
}

size_t uploader_pending_count(struct uploader *uploader) {
    HOLD(&uploader->mutex);
    return uploader->pending_count;
}

/* For how long a flush waits for a store that fails. It covers a restart. */
static int64_t flush_grace_ns(void) {
    return strtol(getenv("KILN_TEST_PATIENCE_MS") ?: "5000", NULL, 10) * NS_PER_MS;
}

/* With the mutex held. Some try must have failed since the flush began. */
static bool has_failed_for_long(const struct uploader *uploader, int64_t away_since_ns,
                                int64_t start_ns) {
    int64_t since_ns =
        uploader->failing_since_ns > start_ns ? uploader->failing_since_ns : start_ns;
    if (away_since_ns && away_since_ns < since_ns)
        since_ns = away_since_ns;
    return uploader->failing_since_ns && uploader->failed_at_ns >= start_ns &&
           uploader->failed_at_ns - since_ns >= flush_grace_ns();
}

/* Waits for a moment at most. Returns whether to go on. */
static bool await_uploads(struct uploader *uploader, int64_t start_ns, int64_t wait_ns) {
    int64_t end_ns = clock_monotonic_ns() + wait_ns;
    struct remote_status status;
    remote_read_status(uploader->options.remote, &status);
    HOLD(&uploader->mutex);
    if (has_failed_for_long(uploader, status.is_away ? status.away_since_ns : 0, start_ns))
        return false;
    uploader->paused_until_ns = 0;
    while (uploader->pending_count > 0 &&
           condition_wait_until(&uploader->is_empty, &uploader->mutex, end_ns))
        continue;
    return uploader->pending_count > 0;
}

/* A probe tells a hung store from a long upload, and one that answers is no longer away. */
static void probe(struct uploader *uploader) {
    struct error err = {0};
    int64_t start_ns = clock_monotonic_ns();
    int r = remote_probe(uploader->options.remote, &err);
    if (r >= 0)
        return;
    HOLD(&uploader->mutex);
    note_failure(uploader, start_ns, r, &err);
}

void uploader_flush(struct uploader *uploader, int64_t deadline_ns, struct flush_report *report) {
    struct remote *remote = uploader->options.remote;
    bool goes_on =
        await_uploads(uploader, report->start_ns, remote_is_away(remote) ? 0 : FLUSH_STEP_NS);
    while (goes_on && clock_monotonic_ns() < deadline_ns) {
        probe(uploader);
        goes_on = await_uploads(uploader, report->start_ns, FLUSH_STEP_NS);
    }
    struct remote_status status;
    remote_read_status(remote, &status);
    HOLD(&uploader->mutex);
    report->is_under_way |= goes_on;
    report->pending_count += uploader->pending_count;
    if (uploader->pending_count > 0 || uploader->failed_count > 0 ||
        (report->failed_count > 0 && uploader->trouble.message[0]))
        error_set(&report->trouble, 0, "%s: %s", status.url,
                  goes_on ? "the time ran out" : uploader->trouble.message);
    report->failed_count += MOVE_LEAVING(uploader->failed_count, 0);
}

void uploader_free(struct uploader *uploader) {
    if (!uploader)
        return;
    pthread_mutex_lock(&uploader->mutex);
    uploader->is_stopping = true;
    pthread_cond_broadcast(&uploader->has_work);
    pthread_mutex_unlock(&uploader->mutex);
    remote_abort(uploader->options.remote);
    for (size_t i = 0; i < uploader->thread_count; i++)
        pthread_join(uploader->threads[i], NULL);
    if (uploader->pending_count > 0)
        counters_add(local_store_counters(uploader->options.store),
                     &(struct tally){.remote_upload_failed_count = uploader->pending_count});
    for (struct job *job = uploader->queue, *next; job; job = next) {
        next = job->next;
        job_free(job);
    }
    free(uploader);
}
