#include "services/cache/launcher/context.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/executor/stream.h"
#include "services/cache/launcher/fakeroot.h"
#include "services/cache/tools/variables.h"

enum {
    MAX_GROUPS = 256,
};

/* Order does not count, since shells shuffle the environment. */
static void checksum_mix(struct checksum *sum, struct span item) {
    struct checksum part = checksum_of(item);
    uint64_t words[2][2];
    memcpy(words[0], sum->bytes, sizeof(words[0]));
    memcpy(words[1], part.bytes, sizeof(words[1]));
    uint64_t mixed[2] = {words[0][0] + words[1][0], words[0][1] + words[1][1]};
    memcpy(sum->bytes, mixed, sizeof(mixed));
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* LC_ALL overrides all but LANGUAGE, and in the C locale that is ignored too. */
static void add_locale_variable(const char *entry, struct conditions *conditions) {
    const char *all = getenv("LC_ALL") ?: "";
    bool is_c = strcmp(all, "C") == 0 || strcmp(all, "POSIX") == 0;
    if (*all && !text_after(entry, "LC_ALL=") && (is_c || !text_after(entry, "LANGUAGE=")))
        return;
    checksum_mix(&conditions->values[CONDITION_LOCALE], span_of_text(entry));
    conditions->values[CONDITION_LOCALE_OF_TEXT] = conditions->values[CONDITION_LOCALE];
}

static void add_keyed_variable(struct context *context, const char *entry, struct buffer *keyed) {
    const char *kept = context->is_under_fakeroot ? fakeroot_leave_out(entry) : entry;
    /* A linker's --verbose shows the directories that are left out. */
    if (kept != entry)
        checksum_mix(&context->query.conditions.values[CONDITION_TERMINAL], span_of_text(entry));
    if (kept)
        buffer_append(keyed, &kept, sizeof(kept));
}

static bool can_hold_files(const char *directory) {
    char path[PATH_MAX];
    return *directory && path_format(path, "%s/", directory) == 0 && access(path, W_OK | X_OK) == 0;
}

/* Where temporary files go is of no account, as long as they can go there. clang takes the first of
 * the variables that is set, and fails if they cannot. */
static void add_temporary_directory(struct buffer *keyed) {
    for (const char *const *name = temporary_variable_names; *name; name++) {
        const char *directory = getenv(*name);
        if (!directory)
            continue;
        const char *entry = directory - strlen(*name) - 1;
        if (!can_hold_files(directory))
            buffer_append(keyed, &entry, sizeof(entry));
        return;
    }
}

static void add_environment(struct context *context) {
    char *storage[32];
    AUTO(buffer) struct buffer keyed = BUFFER_ON(storage);
    context->environment = BUFFER_ON(context->environment_storage);
    context->is_under_fakeroot = getenv(FAKEROOT_VARIABLE);
    bool has_terminal = context->streams[0].is_terminal || context->streams[1].is_terminal;
    for (char **entry = environ; *entry; entry++) {
        if (variable_is_switch(*entry))
            continue;
        struct span text = span_of_text(*entry);
        buffer_append(&context->environment, text.data, text.size + 1);
        if ((has_terminal && variable_is_for_terminal(*entry)) ||
            (!context->prints_json && variable_is_for_colour(*entry)))
            checksum_mix(&context->query.conditions.values[CONDITION_TERMINAL], text);
        else if (variable_is_for_locale(*entry))
            add_locale_variable(*entry, &context->query.conditions);
        else if (variable_is_keyed(*entry))
            add_keyed_variable(context, *entry, &keyed);
    }
    context->query.environment = buffer_span(&context->environment);
    add_temporary_directory(&keyed);
    char **entries = (char **)keyed.data;
    size_t count = keyed.size / sizeof(char *);
    qsort(entries, count, sizeof(char *), compare_strings);
    for (size_t i = 0; i < count; i++)
        buffer_put_string(&context->command, entries[i]);
    context->command.failed |= keyed.failed || context->environment.failed;
}

/* A tool can fail for one of these where a hit would not. They are seldom set, and then stand in
 * the key as variables do. */
static void add_limits(struct context *context, const struct rlimit *limits) {
    static const struct {
        int resource;
        char option;
        rlim_t usual;
    } tight[] = {
        {RLIMIT_AS, 'v', RLIM_INFINITY},        {RLIMIT_DATA, 'd', RLIM_INFINITY},
        {RLIMIT_CPU, 't', RLIM_INFINITY},       {RLIMIT_FSIZE, 'f', RLIM_INFINITY},
        {RLIMIT_STACK, 's', USUAL_STACK_BYTES}, {RLIMIT_NOFILE, 'n', USUAL_DESCRIPTOR_COUNT},
    };
    for (size_t i = 0; i < ARRAY_SIZE(tight); i++) {
        uintmax_t limit = limits[tight[i].resource].rlim_cur;
        if (limit >= tight[i].usual)
            continue;
        context->has_tight_limit = true;
        char entry[48];
        snprintf(entry, sizeof(entry), "ulimit -%c=%ju", tight[i].option, limit);
        buffer_put_string(&context->command, entry);
    }
}

/* What any program can find out with no path: see CONDITION_ENVIRONMENT. */
static void add_host(struct context *context) {
    static struct {
        struct utsname system;
        struct rlimit limits[RLIM_NLIMITS];
        uid_t users[3];
        gid_t groups[3 + MAX_GROUPS];
        int group_count;
        int core_count;
        int priority;
        int has_terminal_input;
    } host;
    cpu_set_t cores = {0};
    uname(&host.system);
    for (int i = 0; i < RLIM_NLIMITS; i++)
        getrlimit(i, &host.limits[i]);
    add_limits(context, host.limits);
    context->query.conditions.values[CONDITION_STACK] =
        checksum_of((struct span){&host.limits[RLIMIT_STACK].rlim_cur, sizeof(rlim_t)});
    getresuid(&host.users[0], &host.users[1], &host.users[2]);
    getresgid(&host.groups[0], &host.groups[1], &host.groups[2]);
    host.group_count = getgroups(MAX_GROUPS, host.groups + 3);
    sched_getaffinity(0, sizeof(cores), &cores);
    host.priority = getpriority(PRIO_PROCESS, 0);
    host.has_terminal_input = isatty(STDIN_FILENO);
    host.core_count = CPU_COUNT(&cores);
    context->query.conditions.values[CONDITION_ENVIRONMENT] =
        checksum_of((struct span){&host, sizeof(host)});
}

static void add_arguments(const struct executable *tool, const struct command_rules *rules,
                          struct context *context) {
    for (char **argument = tool->argv; *argument; argument++) {
        context->prints_json |= rules->json_flag && strcmp(*argument, rules->json_flag) == 0;
        if (rules->width_flag && text_after(*argument, rules->width_flag))
            checksum_mix(&context->query.conditions.values[CONDITION_TERMINAL],
                         span_of_text(*argument));
        else
            buffer_put_string(&context->command, *argument);
    }
    buffer_put_number(&context->command, 0); /* no string is that short */
}

/* Compilers put $PWD into debug information if it leads to the working directory. */
static const char *logical_directory(const char *directory) {
    const char *pwd = getenv("PWD");
    struct stat named;
    struct stat real;
    if (!pwd || pwd[0] != '/' || strcmp(pwd, directory) == 0 || stat(pwd, &named) < 0 ||
        stat(".", &real) < 0 || !file_is_same(&named, &real))
        return directory;
    return pwd;
}

static unsigned controlling_width(void) {
    struct winsize size = {0};
    AUTO(fd) int fd = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0 || ioctl(fd, TIOCGWINSZ, &size) == 0
               ? size.ws_col
               : 0;
}

static bool add_streams(struct context *context, const struct command_rules *rules) {
    struct stat status[STREAM_COUNT];
    /* gcc fits its diagnostics to the width of the terminal on its standard input. */
    struct winsize input = {0};
    unsigned facts[2 + 2 * STREAM_COUNT] = {0};
    for (int i = 0; i < STREAM_COUNT; i++) {
        struct stream_context *stream = &context->streams[i];
        if (fstat(i + 1, &status[i]) < 0)
            return false;
        stream->is_terminal =
            S_ISCHR(status[i].st_mode) && ioctl(i + 1, TIOCGWINSZ, &stream->size) == 0;
        if (stream->is_terminal)
            ioctl(STDIN_FILENO, TIOCGWINSZ, &input);
        facts[2 + 2 * i] = stream->is_terminal;
        facts[3 + 2 * i] = stream->size.ws_col;
    }
    context->streams_merged = file_is_same(&status[0], &status[1]);
    context->query.discards_text = context->streams_merged && stream_is_null_device(&status[0]);
    facts[0] = context->streams_merged;
    facts[1] = rules->uses_controlling_terminal ? controlling_width() : input.ws_col;
    checksum_mix(&context->query.conditions.values[CONDITION_TERMINAL],
                 (struct span){facts, sizeof(facts)});
    return true;
}

enum reason context_build(const struct executable *tool, const struct command *command,
                          struct context *context) {
    if (!add_streams(context, command->rules))
        return REASON_STANDARD_STREAM;
    if (!getcwd(context->directory, sizeof(context->directory)) || context->directory[0] != '/' ||
        view_of_self(&context->query.view) < 0)
        return REASON_CANNOT_OBSERVE;

    context->umask = umask(0);
    umask(context->umask);
    checksum_mix(&context->query.conditions.values[CONDITION_UMASK],
                 (struct span){&context->umask, sizeof(context->umask)});

    context->command = BUFFER_ON(context->command_storage);
    struct buffer *key = &context->command;
    buffer_put_string(key, tool->path);
    buffer_put_string(key, context->directory);
    buffer_put_string(key, logical_directory(context->directory));
    add_arguments(tool, command->rules, context);
    add_environment(context);
    add_host(context);
    if (command->input_stream && !standard_input_peek(&context->input))
        return REASON_STANDARD_STREAM;
    context->query.input = buffer_span(&context->input.text);
    context->query.command = buffer_span(key);
    context->query.operand = command->input_stream ? NULL : command->source ?: command->operand;
    return key->failed ? REASON_TOO_LARGE : REASON_NONE;
}

void context_cleanup(struct context *context) {
    standard_input_cleanup(&context->input);
    buffer_cleanup(&context->command);
    buffer_cleanup(&context->environment);
}
