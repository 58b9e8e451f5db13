#include "services/cache/observer/injector.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/heap_ledger/session.h"
#include "libs/preload/list.h"
#include "services/cache/agent/unlock.h"
#include "services/cache/observer/tracee.h"

#if defined(__x86_64__)
#define STACK_POINTER rsp
#else
#define STACK_POINTER sp
#endif

extern const struct span paths_agent;
extern const struct span rust_agent;

enum {
    STACK_ALIGNMENT = 16,
    MAX_VECTOR_BYTES = 16 << 20,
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
    char *path = injector->paths[agent];
    if (*path)
        return path;
    AUTO(fd) int fd = memfd_create("kiln-agent", MFD_CLOEXEC);
    if (fd < 0 || fd_write_all(fd, agent == AGENT_PATHS ? paths_agent : rust_agent) < 0)
        return NULL;
    return publish(MOVE_FD(fd), path, sizeof(injector->paths[agent]));
}

void heap_offer_note_unseen(const struct heap_offer *offer, enum image_kind kind, pid_t pid,
                            const char *path, char *const *argv) {
    if (kind == IMAGE_DYNAMIC || heap_is_launcher(path))
        return;
    struct ledger_header header;
    char note[PATH_MAX];
    ledger_header_init(&header, pid, path, argv);
    header.command_id = offer->command_id;
    ledger_note_unseen(offer->session, &header, coverage_of_image(kind), note);
}

static const char *publish_heap_library(struct injector *injector, pid_t pid, const char *tool) {
    const struct heap_offer *heap = injector->heap;
    if (!tool || !heap || !heap->session || heap->variables.failed)
        return NULL;
    enum image_kind kind = image_kind_of(tool);
    heap_offer_note_unseen(heap, kind, pid, tool, (char *const[]){(char *)tool, NULL});
    if (kind != IMAGE_DYNAMIC || *injector->heap_path)
        return kind == IMAGE_DYNAMIC ? injector->heap_path : NULL;
    return publish(open(heap->library, O_RDONLY | O_CLOEXEC), injector->heap_path,
                   sizeof(injector->heap_path));
}

/* Gives the variables to add, each with its NUL. Of two LD_PRELOAD the loader takes the later. */
static void choose_variables(struct injector *injector, pid_t pid, enum agent agent,
                             const char *tool, struct buffer *ret) {
    const char *heap_path = publish_heap_library(injector, pid, tool);
    AUTO(buffer) struct buffer variables = {0};
    if ((!agent && !heap_path) || tracee_read_file(pid, "environ", &variables) < 0 ||
        buffer_sink(&variables, (struct span){"", 1}) < 0)
        return;
    const char *others = NULL;
    bool only_unlocks = false;
    for (const char *entry = NULL; (entry = strings_next(buffer_span(&variables), entry));) {
        others = text_after(entry, PRELOAD_PREFIX) ?: others;
        only_unlocks |= strcmp(entry, UNLOCK_VARIABLE "=" UNLOCK_ALONE) == 0;
    }
    /* An agent does the unlocking library's work too. */
    const char *agent_path =
        agent && (!others || only_unlocks) ? publish_agent(injector, agent) : NULL;
    const char *rest = agent_path ?: others ?: "";
    if (heap_path) {
        buffer_append(ret, injector->heap->variables.data, injector->heap->variables.size);
        buffer_printf(ret, HEAP_HIDDEN_VARIABLE "=1%c", '\0');
    }
    if (heap_path || agent_path)
        buffer_printf(ret, PRELOAD_PREFIX "%s%s%s%c", heap_path ?: "",
                      heap_path && *rest ? ":" : "", rest, '\0');
}

/* A new stack holds argc, argv, a zero, the environment, a zero, and auxiliary pairs up to AT_NULL;
 * the strings lie above. Gives the same with `variables` as the last of the environment, for a
 * place that is `*ret_growth` lower. */
static bool rebuild_stack(pid_t pid, uint64_t stack, struct span variables, struct buffer *ret,
                          size_t *ret_growth) {
    uint64_t head[2]; /* argc, and argv[0], which is the lowest string */
    if (!tracee_read(pid, stack, head, sizeof(head)) || head[1] - stack > MAX_VECTOR_BYTES)
        return false;
    size_t count = (head[1] - stack) / sizeof(uint64_t);
    AUTO(memory) uint64_t *words = calloc(count + 1, sizeof(*words));
    if (!words || !tracee_read(pid, stack, words, count * sizeof(*words)))
        return false;
    size_t last = head[0] + 2;
    while (last < count && words[last])
        last++;
    size_t end = last + 1;
    while (end < count && words[end] != AT_NULL)
        end += 2;
    end += 2;
    if (end > count)
        return false;
    size_t pointer_bytes = 0;
    for (const char *entry = NULL; (entry = strings_next(variables, entry));)
        pointer_bytes += sizeof(*words);
    size_t padding = -(pointer_bytes + variables.size) % STACK_ALIGNMENT;
    *ret_growth = pointer_bytes + padding + variables.size;
    buffer_append(ret, words, last * sizeof(*words));
    for (const char *entry = NULL; (entry = strings_next(variables, entry));) {
        uint64_t address = stack + end * sizeof(*words) - variables.size +
                           (size_t)(entry - (const char *)variables.data);
        buffer_append(ret, &address, sizeof(address));
    }
    buffer_append(ret, words + last, (end - last) * sizeof(*words));
    buffer_append(ret, (char[STACK_ALIGNMENT]){0}, padding);
    buffer_append(ret, variables.data, variables.size);
    return !ret->failed;
}

void injector_add(struct injector *injector, pid_t pid, enum agent agent, const char *tool) {
    AUTO(buffer) struct buffer variables = {0};
    choose_variables(injector, pid, agent, tool, &variables);
    struct user_regs_struct registers;
    struct iovec set = {&registers, sizeof(registers)};
    if (variables.size == 0 || variables.size > MAX_ADDED_BYTES || variables.failed ||
        tracee_request(PTRACE_GETREGSET, pid, NT_PRSTATUS, (uintptr_t)&set) < 0)
        return;
    AUTO(buffer) struct buffer stack = {0};
    size_t growth;
    if (!rebuild_stack(pid, registers.STACK_POINTER, buffer_span(&variables), &stack, &growth))
        return;
    /* A write goes upwards, so if there is no room below the stack it changes nothing. */
    registers.STACK_POINTER -= growth;
    if (tracee_write(pid, registers.STACK_POINTER, stack.data, stack.size))
        tracee_request(PTRACE_SETREGSET, pid, NT_PRSTATUS, (uintptr_t)&set);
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
    for (int agent = AGENT_NONE + 1; agent < AGENT_COUNT; agent++)
        if (*path && strcmp(injector->paths[agent], path) == 0)
            return true;
    return *injector->heap_path &&
           (strcmp(injector->heap_path, path) == 0 || is_for_unwinder(injector, pid, path));
}
