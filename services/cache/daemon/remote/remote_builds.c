#include "services/cache/daemon/remote/remote_builds.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>

#include "libs/base/flags.h"
#include "libs/base/lock.h"
#include "libs/base/text.h"
#include "libs/build_log/session.h"
#include "services/cache/daemon/remote/list_publisher.h"
#include "services/cache/daemon/remote/prefetch.h"
#include "services/cache/daemon/validate/environment.h"

enum {
    DEFAULT_PREFETCH_BYTES = 1 << 30,
    MAX_BUILDS = 64,
};

struct remote_build {
    struct build_entries entries; /* it must come first */
    struct remote_build *next;
    struct remote_builds *builds;
    char directory[PATH_MAX];
    struct list_name list;
    struct prefetch *prefetch;
    uint64_t earlier_upload_bytes;
    bool has_ended;
    atomic_int loan_count;
    atomic_bool is_publishing;
    struct upload_task task;
};

struct remote_builds {
    struct uploader_options options;
    struct uploader *uploader;
    pthread_mutex_t mutex;
    struct remote_build *first;
};

static void remote_build_free(struct remote_build *build) {
    if (!build)
        return;
    prefetch_free(build->prefetch);
    build_entries_cleanup(&build->entries);
    free(build);
}
DEFINE_AUTO(remote_build)

int remote_builds_new(const struct uploader_options *options, struct uploader *uploader,
                      struct remote_builds **ret) {
    *ret = malloc(sizeof(**ret));
    if (!*ret)
        return -ENOMEM;
    **ret = (struct remote_builds){*options, uploader, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

void remote_builds_free(struct remote_builds *builds) {
    while (builds && builds->first)
        remote_build_free(MOVE_LEAVING(builds->first, builds->first->next));
    free(builds);
}

/* `kiln build` holds a lock on its log. */
static bool is_running(const char *directory) {
    char path[PATH_MAX];
    path_format(path, "%s/" BUILD_LOG_FILE, directory);
    AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0;
}

/* With the mutex held. Returns how many are left. */
static size_t free_ended(struct remote_builds *builds) {
    size_t count = 0;
    for (struct remote_build **link = &builds->first, *build; (build = *link);) {
        /* One that was killed has said nothing. */
        if (!build->has_ended && !is_running(build->directory)) {
            build->has_ended = true;
            prefetch_stop(build->prefetch);
        }
        if (build->has_ended && !build->is_publishing && build->loan_count == 0 &&
            prefetch_has_ended(build->prefetch)) {
            *link = build->next;
            remote_build_free(build);
            continue;
        }
        link = &build->next;
        count++;
    }
    return count;
}

bool remote_builds_are_busy(struct remote_builds *builds) {
    HOLD(&builds->mutex);
    return free_ended(builds) > 0;
}

static uint64_t read_upload_bytes(const struct remote_builds *builds) {
    return counters_read(local_store_counters(builds->options.store)).remote_upload_bytes;
}

static int start_prefetch(struct remote_build *build, const struct build_notice *notice,
                          struct error *err) {
    const struct uploader_options *parts = &build->builds->options;
    struct prefetch_options options = {
        .remote = parts->remote,
        .store = parts->store,
        .validator = parts->validator,
        .entries = &build->entries,
        .own_list = build->list,
        .main_list = used_list_name(notice->job, ""),
        .max_bytes = DEFAULT_PREFETCH_BYTES,
    };
    const char *size = environment_value(notice->environment, "KILN_PREFETCH_SIZE");
    if (size && *size && flags_parse_size(size, &options.max_bytes) < 0)
        return error_set(err, -EINVAL, "KILN_PREFETCH_SIZE must be a size, such as 500M");
    return options.max_bytes > 0 ? prefetch_start(&options, &build->prefetch) : 0;
}

int remote_builds_begin(struct remote_builds *builds, const struct build_notice *notice,
                        struct error *err) {
    HOLD(&builds->mutex);
    if (free_ended(builds) >= MAX_BUILDS)
        return error_set(err, -EBUSY, "%d other builds are under way", MAX_BUILDS);
    AUTO(remote_build) struct remote_build *build = calloc(1, sizeof(*build));
    if (!build)
        return -ENOMEM;
    int r = build_entries_init(&build->entries, builds->options.store);
    if (r < 0)
        return error_wrap(err, r, "cannot write to KILN_DIR");
    build->builds = builds;
    path_format(build->directory, "%s", notice->directory);
    build->list = used_list_name(notice->job, notice->branch);
    build->earlier_upload_bytes = read_upload_bytes(builds);
    r = start_prefetch(build, notice, err);
    if (r < 0)
        return r;
    build->next = builds->first;
    builds->first = MOVE(build);
    return 0;
}

/* With the mutex held. */
static struct remote_build *find(const struct remote_builds *builds, const char *directory) {
    struct remote_build *build = builds->first;
    while (build && (build->has_ended || strcmp(build->directory, directory) != 0))
        build = build->next;
    return build;
}

struct build_entries *remote_builds_borrow(struct remote_builds *builds,
                                           const struct query *query) {
    if (!query->command_id)
        return NULL;
    HOLD(&builds->mutex);
    struct remote_build *build = find(builds, query->build_directory);
    if (!build)
        return NULL;
    build->loan_count++;
    return &build->entries;
}

void build_entries_loan_cleanup(struct build_entries **entries) {
    if (*entries)
        ((struct remote_build *)*entries)->loan_count--;
}

/* --- The end. */

static struct remote_build *build_of(struct upload_task *task) {
    return (struct remote_build *)((char *)task - offsetof(struct remote_build, task));
}

static bool is_loading(struct build_entries *entries) {
    HOLD(&entries->mutex);
    return entries->is_loading;
}

static int publish(struct upload_task *task, struct reapi *reapi, struct error *err) {
    struct remote_build *build = build_of(task);
    const struct uploader_options *parts = &build->builds->options;
    /* With no prefetch, the earlier list is not known. */
    if (!build->prefetch)
        return 0;
    while (build->loan_count > 0 || is_loading(&build->entries))
        clock_sleep_ns(NS_PER_MS);
    return list_publish(reapi, parts->store, parts->validator, &build->entries, &build->list, err);
}

static void log_use(const struct remote_build *build, const struct store_use *use) {
    AUTO(buffer) struct buffer record = {0};
    build_log_put_store_use(&record, use);
    build_log_append(build->directory, &record);
}

static void log_figures(struct remote_build *build) {
    pthread_mutex_lock(&build->entries.mutex);
    struct store_use use = build->entries.counts;
    pthread_mutex_unlock(&build->entries.mutex);
    log_use(build, &use);
}

/* The build's uploads are through, and `kiln build` is still waiting for that. */
static void end_publishing(struct upload_task *task) {
    struct remote_build *build = build_of(task);
    uint64_t bytes = read_upload_bytes(build->builds);
    /* The counters may have been set to zero since. */
    if (bytes >= build->earlier_upload_bytes)
        bytes -= build->earlier_upload_bytes;
    log_use(build, &(struct store_use){.upload_bytes = bytes});
    build->is_publishing = false;
}

static bool has_used_any(struct build_entries *entries) {
    HOLD(&entries->mutex);
    return entries->turn_count > 0;
}

void remote_builds_end(struct remote_builds *builds, const char *directory, bool publishes) {
    HOLD(&builds->mutex);
    struct remote_build *build = find(builds, directory);
    if (!build)
        return;
    build->has_ended = true;
    prefetch_stop(build->prefetch);
    log_figures(build);
    if (!publishes || !has_used_any(&build->entries))
        return;
    build->task = (struct upload_task){publish, end_publishing};
    build->is_publishing = true;
    uploader_add_task(builds->uploader, &build->task);
}
