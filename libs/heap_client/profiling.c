#include "libs/heap_client/profiling.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "libs/base/process.h"
#include "libs/base/signal_forwarder.h"
#include "libs/local/local.h"
#include "libs/preload/list.h"

struct heap_profiling {
    const struct heap_profiling_options *options;
    struct pending_profile profile;
    VECTOR(char *) arguments; /* of what is started */
    int stop_fd;              /* ends the runner */
};

void heap_profiling_free(struct heap_profiling *profiling) {
    if (!profiling)
        return;
    pending_profile_cleanup(&profiling->profile);
    vector_cleanup(&profiling->arguments);
    fd_cleanup(&profiling->stop_fd);
    free(profiling);
}

int heap_profiling_begin(const struct heap_profiling_options *options, struct heap_profiling **ret,
                         struct error *err) {
    AUTO(heap_profiling) struct heap_profiling *profiling = malloc(sizeof(*profiling));
    if (!profiling)
        return -ENOMEM;
    *profiling = (struct heap_profiling){options, NO_PENDING_PROFILE, .stop_fd = -1};
    int r = pending_profile_begin(&profiling->profile, &options->services, options->command, err);
    if (r < 0)
        return r;
    *ret = MOVE(profiling);
    return 0;
}

/* --- The preloaded library. */

static int prepare_preload(struct heap_profiling *profiling, struct error *err) {
    const struct heap_profiling_options *options = profiling->options;
    struct pending_profile *profile = &profiling->profile;
    int r = pending_profile_offer_library(profile, &options->sampling, err);
    if (r < 0)
        return r;
    const char *others = getenv("LD_PRELOAD") ?: "";
    if (!image_bears_library(image_kind_of(options->program)) || strstr(others, HEAP_LIBRARY_FILE))
        return 0;
    /* First, so that it is in front of an allocator that is preloaded too. */
    return pending_profile_add_variable(profile, PRELOAD_PREFIX "%s%s%s", profile->library,
                                        *others ? ":" : "", others);
}

static void note_command(const struct heap_profiling *profiling, pid_t id) {
    const char *path = profiling->options->program;
    struct started_program program = {
        .path = path,
        .kind = image_kind_of(path),
        .arguments = profiling->options->command,
        .environment = environ,
        .process_id = id,
        .parent_id = getpid(),
    };
    ledger_note_if_unseen(profiling->profile.dir, &program, NULL);
}

/* --- The probe. */

static int add_argument(struct heap_profiling *profiling, const char *text) {
    char *copy = arena_strdup(&profiling->profile.arena, text);
    return copy ? vector_push(&profiling->arguments, copy) : -ENOMEM;
}

static int add_probe_numbers(struct heap_profiling *profiling) {
    const struct heap_profiling_options *options = profiling->options;
    const struct {
        const char *flag;
        uint64_t value;
    } numbers[] = {
        {"sample-bytes", options->sampling.sample_bytes},
        {"max-ledger-size", options->sampling.max_ledger_bytes},
        {"buffer-size", options->buffer_bytes},
        {"single-links", options->wants_single_links},
        {"pid", options->pid},
        {"duration-secs", options->pid ? options->duration_secs : 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        if (numbers[i].value == 0)
            continue;
        char text[64];
        snprintf(text, sizeof(text), "--%s=%" PRIu64, numbers[i].flag, numbers[i].value);
        int r = add_argument(profiling, text);
        if (r < 0)
            return r;
    }
    return 0;
}

static int prepare_probe(struct heap_profiling *profiling, struct error *err) {
    char name[PATH_MAX], path[PATH_MAX];
    local_find_program("heap-probe", name);
    int r = process_find_program(name, path, err);
    if (r < 0)
        return r;
    if (add_argument(profiling, path) < 0 || add_argument(profiling, "--session") < 0 ||
        add_argument(profiling, profiling->profile.dir) < 0 || add_probe_numbers(profiling) < 0)
        return -ENOMEM;
    return add_argument(profiling, "--");
}

/* --- Running. */

static int prepare(struct heap_profiling *profiling, struct error *err) {
    const struct heap_profiling_options *options = profiling->options;
    int r = options->method == HEAP_METHOD_PRELOAD ? prepare_preload(profiling, err)
                                                   : prepare_probe(profiling, err);
    if (r < 0)
        return r;
    for (char *const *word = options->command; *word; word++)
        if (vector_push(&profiling->arguments, *word) < 0)
            return -ENOMEM;
    if (vector_push(&profiling->arguments, NULL) < 0)
        return -ENOMEM;
    profiling->stop_fd = eventfd(0, EFD_CLOEXEC);
    return profiling->stop_fd < 0 ? negative_errno() : 0;
}

static void *runner_thread(void *context) {
    const struct heap_profiling *profiling = context;
    /* While the command runs, the service recovers what a crash left, and indexes the binaries. */
    local_start(profiling->profile.kiln_dir, "heap", NULL);
    heap_runner_run(&profiling->options->services, &profiling->options->runner,
                    (struct heap_runner_target){
                        .profile_id = pending_profile_id(&profiling->profile),
                        .stop_fd = profiling->stop_fd,
                    });
    return NULL;
}

int heap_profiling_run(struct heap_profiling *profiling, int *ret_wait_status, struct error *err) {
    int r = prepare(profiling, err);
    if (r < 0)
        return r;
    struct signal_forwarder signals = {0};
    signal_forwarder_hold(&signals);
    pid_t child = process_start(profiling->arguments.items, profiling->profile.variables.items,
                                &signals.original_mask);
    if (child < 0) {
        signal_forwarder_drop_pending(&signals);
        signal_forwarder_release(&signals);
        return error_wrap(err, child, "start the command");
    }
    signal(SIGPIPE, SIG_IGN);
    if (profiling->options->method == HEAP_METHOD_PRELOAD)
        note_command(profiling, child);
    pthread_t runner;
    bool has_runner = pthread_create(&runner, NULL, runner_thread, profiling) == 0;
    signal_forwarder_wait(&signals, child);
    *ret_wait_status = 0;
    waitpid(child, ret_wait_status, 0);
    signal_forwarder_drop_pending(&signals);
    signal_forwarder_release(&signals);
    eventfd_write(profiling->stop_fd, 1);
    if (has_runner)
        pthread_join(runner, NULL);
    return 0;
}

int heap_profiling_finish(struct heap_profiling *profiling, profile_visitor *visit, void *context,
                          struct error *err) {
    return pending_profile_finish(&profiling->profile, &profiling->options->services, visit,
                                  context, err);
}
