/* Calls by which a run learns what is neither a file's content nor its presence: variables, the
 * clock, chance and the host. How much of that counts depends on who asks (identity.h). */
#include <sys/random.h>

#include "libs/base/text.h"
#include "services/cache/observer/recorder_parts.h"
#include "services/cache/tools/lookup.h"
#include "services/cache/tools/variables.h"

#ifndef GRND_INSECURE
#define GRND_INSECURE 4
#endif

void recorder_set_caller(struct recorder *recorder, const struct caller *caller) {
    recorder->caller = *caller;
    struct thread *thread = caller->thread;
    if (caller->is_loader)
        return;
    thread->has_started = true;
    recorder->examined_before = thread->just_examined;
    thread->just_examined = NULL;
}

/* --- Variables. */

void recorder_hear_from_agent(struct recorder *recorder) {
    recorder->programs.unreported_count--;
    recorder->programs.unreported_host_count -= recorder_caller_is_host(recorder);
    recorder->programs.unreported_compiler_count -=
        recorder_caller_rules(recorder)->has_preprocessor;
}

static int add_variable(struct recorder *recorder, const char *name) {
    const struct variable *known = (const void *)recorder->variables.data;
    size_t count = recorder->variables.size / sizeof(*known);
    for (size_t i = 0; i < count; i++)
        if (strcmp(known[i].name, name) == 0)
            return 0;
    struct variable variable = {.name = arena_strdup(&recorder->tree.arena, name)};
    if (!variable.name || count == MAX_VARIABLES)
        return -E2BIG;
    buffer_append(&recorder->variables, &variable, sizeof(variable));
    return recorder->variables.failed ? -ENOMEM : 0;
}

/* Any variable may be read by `env!`, or by a macro. */
static bool may_be_for_source(const struct recorder *recorder) {
    return recorder_caller_is_host(recorder) && recorder->host_run.has_begun &&
           (!recorder->host_run.has_expanded || recorder->caller.is_guest);
}

/* lto-wrapper warns if it
 * finds no jobserver. */
static bool is_incidental(const struct recorder *recorder, const char *entry) {
    const struct thread *thread = recorder->caller.thread;
    if (may_be_for_source(recorder))
        return false;
    return variable_is_incidental(entry) &&
           !(thread->is_for_lto && variable_names_jobserver(entry));
}

void recorder_depend_on_variable(struct recorder *recorder, const char *name) {
    if (add_variable(recorder, name) < 0)
        recorder_refuse(recorder, REASON_TOO_LARGE);
}

void recorder_learn_path(struct recorder *recorder) {
    for (size_t i = 0; i < recorder->tree.roots.count; i++)
        recorder->tree.roots.items[i].uses |= ROOT_KNOWN_TO_MACRO;
}

void recorder_read_variable(struct recorder *recorder, const char *name) {
    const char *self_profile = recorder_caller_rules(recorder)->self_profile_variable;
    if (self_profile && strcmp(name, self_profile) == 0 && getenv(name))
        recorder_refuse(recorder, REASON_SELF_PROFILE);
    char entry[PATH_MAX];
    if (path_format(entry, "%s=0", name) < 0 ||
        (!variable_is_keyed(entry) && !is_incidental(recorder, entry) &&
         add_variable(recorder, name) < 0))
        recorder_refuse(recorder, REASON_TOO_LARGE);
    const char *const *extended = ANY_TOOL(recorder->programs.notes.tools, run.extends_variables);
    if (recorder->caller.is_guest && extended && text_matches_any(name, extended))
        recorder_learn_path(recorder);
    struct roots *roots = &recorder->tree.roots;
    for (struct root *root = roots->items; root < roots->items + roots->count; root++) {
        if (!root_find(root->path, span_of_text(getenv(name) ?: "")))
            continue;
        if (recorder->caller.is_guest)
            recorder_learn_path(recorder);
        else if (may_be_for_source(recorder))
            root->uses |= ROOT_IN_VARIABLE;
    }
}

/* --- The clock, chance and the host. */

/* A macro or a plugin can also make a system call by itself, which no agent announces. */
static bool may_be_guest(const struct recorder *recorder) {
    return recorder->host_run.has_guests && recorder_caller_is_host(recorder);
}

void recorder_read_own_link(struct recorder *recorder) {
    if (may_be_guest(recorder))
        recorder_learn_path(recorder);
}

void recorder_ask_for_directory(struct recorder *recorder) {
    if (may_be_guest(recorder) && !recorder->caller.is_host && !recorder->caller.is_loader)
        recorder_learn_path(recorder);
}

static void refuse_for_time(struct recorder *recorder) {
    const struct host_rules *host = recorder->programs.host;
    const char *culprit =
        host && recorder->caller.is_guest ? host->guest_name : recorder->caller.thread->image;
    recorder_refuse_for(recorder, REASON_TIME, culprit ?: "");
}

void recorder_read_clock(struct recorder *recorder) {
    enum role role = recorder_role(recorder);
    if (role == ROLE_UNKNOWN || recorder_caller_rules(recorder)->heeds_clock ||
        (role == ROLE_SHELL && !recorder->caller.thread->is_starting_shell) ||
        (role == ROLE_TOOL && (recorder->has_plugin || may_be_guest(recorder))))
        refuse_for_time(recorder);
}

void recorder_end_shell_start(struct recorder *recorder) {
    recorder->caller.thread->is_starting_shell = false;
}

void recorder_read_uptime(struct recorder *recorder) {
    if (recorder_role(recorder) == ROLE_UNKNOWN &&
        (recorder->unknown_code_can_ask || recorder->caller.is_guest))
        refuse_for_time(recorder);
}

void recorder_tell_time(struct recorder *recorder) {
    recorder_refuse(recorder, REASON_TIME);
}

void recorder_take_chance(struct recorder *recorder, uint64_t size, unsigned flags) {
    /* The C library's seeds for malloc and for temporary names, and Rust's for hash tables. */
    bool is_seed = (size == 8 && flags == GRND_NONBLOCK) || (size == 16 && flags == GRND_INSECURE);
    if (size > 0 && !is_seed && (recorder_role(recorder) != ROLE_TOOL || may_be_guest(recorder)))
        refuse_for_time(recorder);
}

void recorder_ask_for_host(struct recorder *recorder) {
    if (may_be_guest(recorder))
        recorder->programs.conditions |= 1U << CONDITION_ENVIRONMENT;
}

void recorder_use_ipc(struct recorder *recorder) {
    if (!recorder->has_fakeroot)
        recorder_refuse(recorder, REASON_SOCKET);
}

void recorder_depend_on_limits(struct recorder *recorder) {
    recorder->programs.conditions |= 1U << CONDITION_ENVIRONMENT;
}

void recorder_start_thread(struct recorder *recorder, const struct thread *parent) {
    if (!parent->tool || !parent->tool->run.sizes_thread_stacks)
        recorder->programs.conditions |= 1U << CONDITION_STACK;
}
