#include "services/cache/launcher/launch.h"

#include <fcntl.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "libs/local/path_settings.h"
#include "services/cache/executor/local_executor.h"
#include "services/cache/launcher/advice.h"
#include "services/cache/launcher/audit.h"
#include "services/cache/launcher/compile_lock.h"
#include "services/cache/launcher/expand.h"
#include "services/cache/launcher/hit.h"
#include "services/cache/launcher/miss.h"
#include "services/cache/launcher/nesting.h"
#include "services/cache/launcher/notice.h"
#include "services/cache/launcher/other_cache.h"
#include "services/cache/launcher/outer_cache.h"
#include "services/cache/launcher/portable.h"
#include "services/cache/launcher/redirection.h"
#include "services/cache/launcher/temporary_names.h"
#include "services/cache/observer/filter.h"
#include "services/cache/observer/step_link.h"
#include "services/cache/tools/lookup.h"
#include "services/cache/tools/output_allowlist.h"
#include "services/cache/tools/redirected.h"
#include "services/cache/tools/root_uses.h"
#include "services/cache/tools/step.h"

static bool is_switched_on(const char *variable) {
    return text_is_on(getenv(variable));
}

static _Noreturn void run_without_cache(struct launch *launch, const struct error *err, int code) {
    notice_once(launch->daemon.dir, "compiling without the cache: %s", error_text(err, code));
    miss_run_bare(launch, REASON_NO_DAEMON, NULL);
}

/* A daemon that has not waited for this is no cause to give up on the cache: it is a miss. */
static int give_expansion(struct launch *launch, struct buffer *answer) {
    AUTO(buffer) struct buffer expansion = {0};
    if (answer->size == 1 && answer->data[0] < EXPANSION_KIND_COUNT) {
        int own_input = standard_input_lend_copy(&launch->context.input);
        if (own_input >= 0)
            expand_command(&launch->executable, &launch->command, &launch->search, answer->data[0],
                           &expansion);
        standard_input_take_back(own_input);
    }
    int r = daemon_give_expansion(
        &launch->daemon, expansion.failed ? (struct span){0} : buffer_span(&expansion), answer);
    if (r == FRAME_HIT || r == FRAME_MISS || r == FRAME_EXPAND)
        return r;
    answer->size = 0;
    cause_encode(&(struct cause){0}, answer);
    return FRAME_MISS;
}

/* Returns whether a result was delivered. After a miss, `answer` holds what the daemon said. */
static bool ask(struct launch *launch, enum frame_type type, const struct buffer *request,
                struct buffer *answer) {
    struct error err;
    err.message[0] = '\0';
    int r = request->failed ? -ENOMEM
                            : daemon_ask(&launch->daemon, type, buffer_span(request), answer, &err);
    if (r < 0)
        run_without_cache(launch, &err, r);
    while (r == FRAME_EXPAND)
        r = give_expansion(launch, answer);
    launch->delivery.outcome = DELIVERY_DONE;
    return r == FRAME_HIT && hit_take(launch, buffer_span(answer));
}

static bool look_up(struct launch *launch) {
    /* An ordinary hit never calls malloc, whose first use costs a twentieth of it. */
    uint8_t request_storage[12288];
    uint8_t answer_storage[2048];
    AUTO(buffer) struct buffer request = BUFFER_ON(request_storage);
    AUTO(buffer) struct buffer answer = BUFFER_ON(answer_storage);
    query_encode(&launch->context.query, &request);
    return ask(launch, FRAME_LOOKUP, &request, &answer);
}

/* A step has no roots, since nothing shows what a script does with the path of its directory. */
static void prepare_step_search(struct launch *launch) {
    if (launch->step.rule.has_env)
        output_allowlist_add_file(launch->context.directory, "", &launch->output_allowlist);
    launch->search = (struct search){
        .query = launch->context.query,
        .is_read_only = is_switched_on("KILN_READ_ONLY"),
        .output_allowlist = buffer_span(&launch->output_allowlist),
    };
}

static void prepare_search(struct launch *launch) {
    struct checkout *checkout = &launch->checkout;
    miss_describe(launch);
    if (launch->step.is_declared) {
        prepare_step_search(launch);
        return;
    }
    const char *program = is_switched_on("KILN_REMAP") ? launch->executable.path : NULL;
    checkout_find_roots(&launch->command, program, launch->context.directory, checkout);
    temporary_names_add(&launch->command, launch->context.directory, checkout);
    struct command_context context = {launch->context.directory,
                                      buffer_span(&launch->context.input.text),
                                      launch->context.streams_merged};
    const char *path_flag = root_uses_add(&launch->command, &context, &checkout->roots);
    if (checkout->roots.count > 0)
        portable_encode(launch->context.query.command, &checkout->roots, &launch->portable_command);
    if (launch->portable_command.failed)
        buffer_cleanup(&launch->portable_command);
    output_allowlist_encode(&launch->command, &launch->output_allowlist);
    launch->search = (struct search){
        .query = launch->context.query,
        .portable_command = buffer_span(&launch->portable_command),
        .roots = checkout->roots,
        .subject = launch->command.rules->edits_output ? launch->miss.tool : checkout->source,
        .output = checkout->output,
        .is_read_only = is_switched_on("KILN_READ_ONLY"),
        .output_allowlist = buffer_span(&launch->output_allowlist),
        .path_flag = path_flag,
        .has_terminal_width = launch->context.streams[1].is_terminal,
    };
}

/* Returns the descriptor that keeps others with the same command waiting. */
static int take_compile_lock(struct launch *launch) {
    const struct search *search = &launch->search;
    /* Links of different checkouts have no source to tell them apart. */
    bool is_shared =
        launch->checkout.source[0] && search->portable_command.size > 0 &&
        root_uses_allow_sharing(&launch->command, &search->roots, launch->context.directory);
    int64_t mark = clock_monotonic_ns();
    struct compile_lock lock = compile_lock_take(
        launch->daemon.dir, is_shared ? search->portable_command : search->query.command,
        launch->checkout.source);
    launch->delivery.has_waited = lock.has_waited;
    /* The wait is the other's compile, not a cost of this hit. */
    if (lock.has_waited)
        launch->start_ns += (int64_t)clock_lap_ns(&mark);
    return lock.fd;
}

static void take_miss(struct launch *launch, struct span answer) {
    struct cursor in = cursor_over(answer);
    cause_decode(&in, &launch->miss.cause);
    advice_review(launch);
    const char *notice = cursor_string(&in);
    if (*notice)
        notice_once(launch->daemon.dir, "compiling without the shared store: %s", notice);
}

/* Returns whether a result was delivered; else it has found the cause of the miss. */
static bool search_further(struct launch *launch) {
    AUTO(buffer) struct buffer request = {0};
    AUTO(buffer) struct buffer answer = {0};
    if (launch->delivery.outcome != DELIVERY_DECLINED) {
        search_encode(&launch->search, &request);
        if (ask(launch, FRAME_SEARCH, &request, &answer))
            return true;
    }
    if (launch->delivery.outcome == DELIVERY_DONE)
        take_miss(launch, buffer_span(&answer));
    else if (launch->delivery.outcome == DELIVERY_DECLINED)
        launch->miss.cause.kind = CAUSE_OUTPUT_BLOCKED;
    else
        launch->miss.cause.kind = CAUSE_EVICTED; /* between the daemon's look and this one */
    return false;
}

static int go_through_cache(struct launch *launch) {
    /* A step's tree has no place for a link into the store. */
    launch->may_link = is_switched_on("KILN_HARD_LINK") && !nesting_get();
    launch->wants_audit = audit_is_due(launch);
    bool recomputes = is_switched_on("KILN_RECOMPUTE");
    if (!recomputes && look_up(launch))
        return launch->exit_status;
    prepare_search(launch);
    if (launch->is_audited)
        return audit_run(launch);
    bool is_read_only = launch->search.is_read_only;
    /* A step would wait for ever if it ran its own command. */
    bool takes_lock = !recomputes && !is_read_only && !launch->step.is_declared;
    __attribute__((unused)) AUTO(fd) int lock_fd = takes_lock ? take_compile_lock(launch) : -1;
    if (recomputes) {
        /* The observer starts no daemon. */
        AUTO(buffer) struct buffer answer = {0};
        ask(launch, FRAME_PING, &(struct buffer){0}, &answer);
        launch->miss.cause.kind = CAUSE_RECOMPUTED;
    } else if (search_further(launch)) {
        return launch->exit_status;
    }
    if (launch->is_audited)
        return audit_run(launch);
    if (!is_read_only)
        return miss_run_and_store(launch);
    AUTO(buffer) struct buffer cause = {0};
    cause_describe(&launch->miss.cause, &cause);
    miss_run_uncached(launch, REASON_READ_ONLY, cause.failed ? NULL : (const char *)cause.data);
}

/* Also for a compile that is not cached, and under KILN_DISABLE, so that all of a program's paths
 * are of one sort. */
static void remap(struct launch *launch) {
    struct command *command = &launch->command;
    char directory[PATH_MAX];
    if (command->rules->name_homes)
        command->rules->name_homes(launch->executable.path);
    const char *source = command->source;
    if (!source && command->rules->remaps_standard_input)
        source = command->input_stream;
    if (!source || !getcwd(directory, sizeof(directory)) || directory[0] != '/' ||
        outer_cache_is_present(launch->executable.argv, source, launch->command_log.directory))
        return;
    checkout_find_files(command, &launch->checkout);
    checkout_find_roots(command, launch->executable.path, directory, &launch->checkout);
    char **argv =
        checkout_remap(&launch->checkout, command, launch->executable.argv, &launch->remapped);
    if (!argv) {
        /* A launcher behind a wrapper adds no flags in an observed run, so it must add none in an
         * unobserved one either. */
        unsetenv("KILN_REMAP");
        return;
    }
    /* Compilers would record that spelling of the directory, which no map covers. */
    if (getenv("PWD"))
        setenv("PWD", directory, true);
    launch->executable.argv = argv;
    command_cleanup(command);
    command_parse(argv, command);
}

static bool has_standard_streams(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            return false;
    return true;
}

static int find_daemon(struct launch *launch, struct error *err) {
    path_settings_expand_home();
    int r = daemon_init(&launch->daemon, launch->command_log.directory, err);
    if (r < 0)
        return r;
    r = path_settings_check_dir(launch->daemon.dir, err);
    if (r < 0)
        return r;
    /* A wrong root only costs hits. */
    if (path_settings_check_inherited("KILN_ROOT", err) < 0)
        notice_once(launch->daemon.dir, "%s", err->message);
    err->message[0] = '\0';
    return 0;
}

/* It does not return if the name leads to another cache that has to stay. */
static void find_program(struct launch *launch, const char *program, char **argv) {
    char *name = *argv;
    executable_find(program, argv, &launch->executable);
    const char *link = launch->executable.stand_in;
    if (*link || !strchr(program, '/'))
        nesting_report_search(path_basename(program));
    if (!*link || !other_cache_link_stays(link, argv))
        return;
    *argv = name;
    heap_profile_give_back(&launch->heap, link, argv);
    redirection_resume(link, argv);
}

/* Becomes the tool, and leaves no trace in the daemon or in a build's log. */
static _Noreturn void exec_tool(struct launch *launch, const char *program, char **argv,
                                bool remaps) {
    find_program(launch, program, argv);
    if (remaps) {
        path_settings_expand_home();
        command_parse(argv, &launch->command);
        remap(launch);
    }
    heap_profile_give_back(&launch->heap, launch->executable.path, launch->executable.argv);
    executable_exec(&launch->executable);
}

/* Parses the command, finds its program, and notes its start in a build's log. It does not return
 * if there is no such program. `mark` is the time at which the previous phase ended. */
static void read_command(struct launch *launch, const char *program, char **argv, bool remaps,
                         int64_t *mark) {
    if (launch->step.is_declared)
        step_parse_command(argv, &launch->command);
    else
        command_parse(argv, &launch->command);
    launch->delivery.parse_args_ns = clock_lap_ns(mark);
    find_program(launch, program, argv);
    if (remaps)
        remap(launch);
    if (!launch->executable.path[0])
        executable_exec(&launch->executable);
    /* That is how the other cache finds its key, and no command of the build's. */
    if (launch->command.preprocesses && other_cache_is_parent()) {
        if (other_cache_parent_steps_aside())
            _exit(EXIT_FAILURE);
        heap_profile_give_back(&launch->heap, launch->executable.path, launch->executable.argv);
        executable_exec(&launch->executable);
    }
    command_log_start(&launch->command_log, *argv, &launch->command, &launch->checkout,
                      launch->start_ns);
    heap_profile_name_command(&launch->heap, launch->command_log.id);
}

/* Builds what the daemon is asked. A command that cannot be cached runs instead, and then this does
 * not return. */
static void build_query(struct launch *launch) {
    const struct command *command = &launch->command;
    if (command->reason)
        miss_run_uncached(launch, command->reason, command->culprit);
    struct context *context = &launch->context;
    enum reason reason =
        launch->step.is_declared
            ? step_build_context(&launch->step, &launch->executable, command, context)
            : context_build(&launch->executable, command, context);
    if (reason)
        miss_run_uncached(launch, reason, command->culprit);
    if (context->input.is_keyed)
        step_link_tell(STEP_USES_INPUT);
    context->query.wants_inputs = nesting_get();
    context->query.outer_steps = nesting_get() ? nesting_get()->outer_steps : (struct span){0};
    launch->context.query.build_directory = launch->command_log.directory;
    launch->context.query.command_id = launch->command_log.directory ? launch->command_log.id : 0;
}

static void launch_cleanup(struct launch *launch) {
    buffer_cleanup(&launch->portable_command);
    buffer_cleanup(&launch->output_allowlist);
    context_cleanup(&launch->context);
    step_cleanup(&launch->step);
    snapshot_cleanup(&launch->audited);
    command_cleanup(&launch->command);
    arena_cleanup(&launch->remapped);
}

int launch(const char *program, char **argv, const struct step_rule *step, int64_t start_ns) {
    static struct launch launch;
    launch.start_ns = start_ns;
    launch.executor = &local_executor;
    launch.command_log.directory = redirection_leave();
    bool is_redirected = program != *argv;
    launch.executable.argv = argv;
    step_declare(&launch.step, step, launch.command_log.directory, is_redirected ? program : NULL,
                 &launch.executable);
    if (!launch.step.is_declared)
        other_cache_pass_over(&program, &argv, is_redirected);
    if (!launch.step.is_declared && program != *argv && redirected_is_left_alone(program, argv))
        redirection_resume(program, argv);
    bool is_disabled = is_switched_on("KILN_DISABLE") || heap_profile_has_limit();
    heap_profile_take(&launch.heap);
    /* A step's observer would not profile the programs that it starts. */
    is_disabled |= launch.step.is_declared && launch.heap.session;
    bool remaps = is_switched_on("KILN_REMAP") && !launch.step.is_declared;
    /* Inside another tool, that one's launcher observes and caches all that this one would. */
    if (!nesting_get() && filter_is_installed())
        exec_tool(&launch, program, argv, false);
    /* Without its standard streams, the launcher's own descriptors would take their numbers. */
    if ((is_disabled && !launch.command_log.directory) || !has_standard_streams())
        exec_tool(&launch, program, argv, remaps);

    struct error err;
    err.message[0] = '\0';
    int r = find_daemon(&launch, &err);
    int64_t mark = clock_monotonic_ns();
    read_command(&launch, program, argv, remaps, &mark);
    if (is_disabled)
        miss_run_bare(&launch, REASON_DISABLED, NULL);
    if (r < 0 && launch.command.reason)
        miss_run_bare(&launch, launch.command.reason, launch.command.culprit);
    if (r < 0)
        run_without_cache(&launch, &err, r);
    build_query(&launch);
    launch.delivery.build_context_ns = clock_lap_ns(&mark);

    int status = go_through_cache(&launch);
    /* LeakSanitizer cannot work under a step's observer. */
    if (nesting_get())
        _exit(status);
    launch_cleanup(&launch);
    return status;
}
