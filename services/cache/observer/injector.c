#include "services/cache/observer/injector.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/heap_ledger/session.h"
#include "libs/preload/list.h"
#include "services/cache/tools/unlock.h"
#include "services/cache/tools/watch.h"

extern const struct span tool_agent;
extern const struct span compiler_agent;
extern const struct span host_agent;
extern const struct span watching_agent;

enum {
    MAX_ADDED_BYTES = 32 << 10,
};

/* Takes the descriptor, and keeps it for as long as the observer lives. */
static const char *publish(int file, char *path, size_t path_size) {
    AUTO(fd) int fd = file;
    /* If a security policy forbids this, the loader would complain on the tool's stderr. */
    void *trial = fd < 0 || prctl(PR_GET_DUMPABLE, 0UL, 0UL, 0UL, 0UL) != 1
                      ? MAP_FAILED
                      : mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (trial == MAP_FAILED)
        return NULL;
    munmap(trial, 1);
    snprintf(path, path_size, "/proc/%d/fd/%d", getpid(), MOVE_FD(fd));
    return path;
}

static const char *publish_agent(struct injector *injector, enum agent agent) {
    static const struct span *const files[] = {[AGENT_TOOL] = &tool_agent,
                                               [AGENT_COMPILER] = &compiler_agent,
                                               [AGENT_HOST] = &host_agent,
                                               [AGENT_WATCHING] = &watching_agent};
    char *path = injector->paths[agent];
    if (*path)
        return path;
    AUTO(fd) int fd = memfd_create("kiln-agent", MFD_CLOEXEC);
    if (fd < 0 || fd_write_all(fd, *files[agent]) < 0)
        return NULL;
    return publish(MOVE_FD(fd), path, sizeof(injector->paths[agent]));
}

void heap_profile_note_unseen(const struct heap_profile *profile, enum image_kind kind, pid_t pid,
                              const char *path, char *const *argv) {
    struct started_program program = {path,    kind, argv,
                                      environ, pid,  .command_id = profile->command_id};
    ledger_note_if_unseen(profile->session, &program, NULL);
}

static const char *publish_heap_library(struct injector *injector, pid_t pid, const char *tool,
                                        enum image_kind kind) {
    const struct heap_profile *heap = injector->heap;
    if (!heap || !heap->session || heap->variables.failed)
        return NULL;
    heap_profile_note_unseen(heap, kind, pid, tool, (char *const[]){(char *)tool, NULL});
    if (kind != IMAGE_DYNAMIC || *injector->heap_path)
        return kind == IMAGE_DYNAMIC ? injector->heap_path : NULL;
    return publish(open(heap->library, O_RDONLY | O_CLOEXEC), injector->heap_path,
                   sizeof(injector->heap_path));
}

/* Gives the variables to add, each with its NUL. Of two LD_PRELOAD the loader takes the later. */
static void choose_variables(struct injector *injector, pid_t pid, struct span environment,
                             enum agent agent, const char *tool, struct buffer *ret) {
    enum image_kind kind = image_kind_of(tool);
    const char *heap_path = publish_heap_library(injector, pid, tool, kind);
    const char *others = NULL;
    const char *unlock = NULL;
    for (const char *entry = NULL; (entry = strings_next(environment, entry));) {
        others = text_after(entry, PRELOAD_PREFIX) ?: others;
        unlock = text_after(entry, UNLOCK_VARIABLE "=") ?: unlock;
        if (agent == AGENT_HOST && text_after(entry, WATCH_VARIABLE "="))
            agent = AGENT_WATCHING;
    }
    /* An agent does the unlocking library's work too. Behind that library it would see nothing. */
    bool only_unlocks = unlock && strcmp(unlock, UNLOCK_ALONE) == 0;
    const char *agent_path =
        agent != AGENT_NONE && kind == IMAGE_DYNAMIC && (!unlock || only_unlocks)
            ? publish_agent(injector, agent)
            : NULL;
    if (!others || (agent_path && only_unlocks))
        others = "";
    if (heap_path) {
        buffer_append(ret, injector->heap->variables.data, injector->heap->variables.size);
        buffer_printf(ret, HEAP_HIDDEN_VARIABLE "=1%c", '\0');
    }
    if (heap_path || agent_path)
        buffer_printf(ret, PRELOAD_PREFIX "%s%s%s%s%s%c", heap_path ?: "",
                      heap_path && (*others || agent_path) ? ":" : "", others,
                      *others && agent_path ? ":" : "", agent_path ?: "", '\0');
}

void injector_add(struct injector *injector, struct start_stack *stack, struct span environment,
                  enum agent agent, const char *tool) {
    AUTO(buffer) struct buffer variables = {0};
    choose_variables(injector, stack->pid, environment, agent, tool, &variables);
    if (variables.size > 0 && variables.size <= MAX_ADDED_BYTES && !variables.failed)
        start_stack_add_variables(stack, buffer_span(&variables));
}

void injector_forget(struct injector *injector, pid_t pid) {
    for (size_t i = 0; i < ARRAY_SIZE(injector->loaders); i++)
        injector->loaders[i] = injector->loaders[i] == pid ? 0 : injector->loaders[i];
}

/* Those go into a namespace of their own, so the tool opens any of them that it needs once more. */
static bool is_for_unwinder(struct injector *injector, pid_t pid, const char *path) {
    static const char *const libraries[] = {"libunwind*", "liblzma.so*", "libc.so.6", NULL};
    const char *mark = path_below(path, injector->heap->session);
    bool begins = mark && strcmp(mark, "/" HEAP_LOADING_MARK) == 0;
    bool ends = mark && strcmp(mark, "/" HEAP_LOADED_MARK) == 0;
    if (ends)
        injector_forget(injector, pid);
    for (size_t i = 0; i < ARRAY_SIZE(injector->loaders); i++) {
        if (injector->loaders[i] == (begins ? 0 : pid)) {
            injector->loaders[i] = pid;
            return begins || text_matches_any(path_basename(path), libraries);
        }
    }
    return begins || ends;
}

bool injector_owns(struct injector *injector, pid_t pid, const char *path) {
    for (int agent = 0; agent < AGENT_COUNT; agent++)
        if (*path && strcmp(injector->paths[agent], path) == 0)
            return true;
    return *injector->heap_path &&
           (strcmp(injector->heap_path, path) == 0 || is_for_unwinder(injector, pid, path));
}
