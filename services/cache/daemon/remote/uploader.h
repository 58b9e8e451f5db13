/* Publishes entries to one shared store, in the background. They wait in memory while it is away.
 * Safe for any thread. */
#pragma once

#include "services/cache/daemon/remote/remote_upload.h"

struct uploader_options {
    struct local_store *store;
    const struct validator *validator;
    struct remote *remote;
};

struct uploader;
int uploader_new(const struct uploader_options *options, struct uploader **ret);
/* Aborts the remote's calls, and counts what is left as failed. Accepts NULL. */
void uploader_free(struct uploader *uploader);

void uploader_add(struct uploader *uploader, const struct upload *upload);

/* Work that is done between the uploads before it and those after it, and is repeated as they are.
 */
struct upload_task {
    int (*run)(struct upload_task *task, struct reapi *reapi, struct error *err);
    /* After the last run, if there was any. It must not call the uploader. */
    void (*end)(struct upload_task *task);
};
void uploader_add_task(struct uploader *uploader, struct upload_task *task);

/* Those that wait, and those under way. */
size_t uploader_pending_count(struct uploader *uploader);

struct flush_report {
    int64_t start_ns; /* the caller sets it; failures before then do not count */
    uint64_t pending_count;
    uint64_t failed_count; /* since the flush before */
    bool is_under_way;     /* waiting longer would help */
    struct error trouble;
};

/* Waits until none is pending, the store has failed for some seconds, or the deadline has passed.
 * Adds to the report. */
void uploader_flush(struct uploader *uploader, int64_t deadline_ns, struct flush_report *report);
