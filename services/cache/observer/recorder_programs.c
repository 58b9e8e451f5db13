/* The code that a run loads: programs, libraries and plugins. */
#include <fcntl.h>

#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/observer/recorder_parts.h"

enum {
    MAX_INTERPRETERS = 6, /* as the kernel */
    MAX_PRELOAD_LIST_BYTES = 1 << 16,
};

void recorder_add_environment(struct recorder *recorder, struct span environment) {
    for (const char *entry = NULL; (entry = strings_next(environment, entry));) {
        const char *list = text_after(entry, "LD_PRELOAD=") ?: text_after(entry, "LD_AUDIT=");
        if (list)
            libraries_add_preloaded(&recorder->libraries, span_of_text(list));
    }
}

struct expectation recorder_execute(struct recorder *recorder, struct named_path path) {
    struct expectation first = NO_EXPECTATION;
    const struct path_node *newest = recorder->tree.last;
    char interpreter[PATH_MAX];
    for (int depth = 0; depth < MAX_INTERPRETERS; depth++) {
        struct resolution found;
        if (!recorder_resolve(recorder, path, ACCESS_READ, &found))
            break;
        struct expectation expectation = recorder_read_node(recorder, &found);
        first = depth == 0 ? expectation : first;
        struct path_node *node = found.node;
        if (!found.complete || !path_node_is(node, S_IFREG))
            break;
        node->flags |= INPUT_IS_PROGRAM;
        for (struct path_node *link = newest->next; link; link = link->next)
            link->flags |= INPUT_IS_PROGRAM;
        recorder->saw_setuid |= (node->stamp.mode & (S_ISUID | S_ISGID)) != 0;
        if (!program_interpreter(node->path, interpreter))
            break;
        path.path = interpreter;
    }
    return first;
}

enum agent recorder_program_started(struct recorder *recorder, const char *image,
                                    struct span arguments) {
    /* Most often this was just recorded; not so an interpreter that binfmt_misc chose. */
    recorder_execute(recorder, (struct named_path){NULL, image, true});
    struct thread *thread = recorder->caller.thread;
    thread->image = arena_strdup(&recorder->tree.arena, image);
    AUTO(buffer) struct buffer variables = {0};
    enum agent agent = programs_add(&recorder->programs, image, arguments, thread, &variables);
    for (const char *name = NULL; (name = strings_next(buffer_span(&variables), name));)
        recorder_depend_on_variable(recorder, name);
    recorder_refuse(recorder, recorder->programs.notes.reason);
    if (recorder_caller_is_host(recorder) &&
        host_run_add_search_paths(recorder->programs.host, &recorder->tree, recorder->directory,
                                  arguments) < 0)
        recorder_refuse(recorder, REASON_TOO_LARGE);

    bool uses_glibc = program_uses_glibc(image);
    if (thread->role == ROLE_UNKNOWN)
        recorder->unknown_code_can_ask |= !uses_glibc || library_can_ask(image);
    /* Only under glibc's loader is it known which files are plugins. */
    if (thread->role == ROLE_TOOL && !uses_glibc && thread->names_plugin)
        recorder_refuse_for(recorder, REASON_OPAQUE_CALL, image);
    return uses_glibc && !recorder->saw_setuid ? agent : AGENT_NONE;
}

static void add_plugin(struct recorder *recorder, const struct path_node *node) {
    recorder->has_plugin = true;
    recorder->programs.conditions |= 1U << CONDITION_ENVIRONMENT;
    if (library_is_inquisitive(node->path))
        recorder_refuse_for(recorder, REASON_TIME, node->path);
}

static void add_library(struct recorder *recorder, const char *path, const struct path_node *node) {
    const struct thread *thread = recorder->caller.thread;
    if (thread->role == ROLE_UNKNOWN) {
        recorder->unknown_code_can_ask |= library_can_ask(node->path);
        return;
    }
    recorder->has_fakeroot |= identity_is_fakeroot(node->path);
    /* A host's agent watches all that it loads late. */
    bool is_late = thread->has_started && !recorder_caller_is_host(recorder);
    if (libraries_is_plugin(&recorder->libraries, path, node->path, is_late))
        add_plugin(recorder, node);
}

struct expectation recorder_load(struct recorder *recorder, const char *path,
                                 const struct resolution *found) {
    struct path_node *node = found->node;
    bool is_file = found->complete && path_node_is(node, S_IFREG) && !node->changed_by_run;
    if (text_matches(path_basename(path), "ld.so.cache") && is_file) {
        recorder->loader_cache = node;
        node->unstable |= !recorder_finds_unchanged(recorder, node);
        return recorder_depend_on(recorder, node);
    }
    AUTO(buffer) struct buffer list = {0};
    if (!text_matches(path_basename(path), "ld.so.preload"))
        libraries_add_sought(&recorder->libraries, path);
    else if (file_read(AT_FDCWD, path, MAX_PRELOAD_LIST_BYTES, &list) >= 0 && list.size > 0)
        libraries_add_preloaded(&recorder->libraries, buffer_span(&list));
    if (found->complete && path_node_is(node, S_IFREG) && !list.size)
        add_library(recorder, path, node);
    return recorder_read_node(recorder, found);
}
