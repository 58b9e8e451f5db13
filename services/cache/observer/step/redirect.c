#include "services/cache/observer/step/redirect.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/build_log/step_rules.h"
#include "services/cache/observer/call.h"
#include "services/cache/observer/programs.h"
#include "services/cache/observer/step/uses.h"
#include "services/cache/observer/tracee.h"
#include "services/cache/tools/names.h"

#if defined(__x86_64__)
#define STACK_POINTER rsp
#define FIRST_ARGUMENT rdi
#else
#define STACK_POINTER sp
#define FIRST_ARGUMENT regs[0]
#endif

enum {
    /* A function may keep its variables so far below the stack pointer. */
    RED_ZONE_BYTES = 128,
};

/* Returns NULL if an argument is longer than a path. */
static char **read_arguments(pid_t pid, uint64_t address, size_t max_count, struct buffer *text,
                             struct buffer *words) {
    for (size_t i = 0; i < max_count; i++) {
        uint64_t pointer;
        char word[PATH_MAX];
        if (!tracee_read(pid, address + i * sizeof(pointer), &pointer, sizeof(pointer)))
            return NULL;
        if (!pointer)
            break;
        if (!tracee_read_string(pid, pointer, word))
            return NULL;
        buffer_append(text, word, strlen(word) + 1);
    }
    return text->failed || text->size == 0 ? NULL : strings_to_array(buffer_span(text), words);
}

static bool is_tool(const struct step_recorder *step, const char *path, uint64_t argv_address) {
    bool is_other_cache = text_matches_any(path_basename(path), WORDS("ccache", "sccache"));
    if (!is_other_cache && !tool_name_is_redirected(path))
        return false;
    AUTO(buffer) struct buffer text = {0};
    AUTO(buffer) struct buffer words = {0};
    char **argv = read_arguments(step->thread->pid, argv_address, 2, &text, &words);
    if (!argv)
        return false;
    return is_other_cache ? argv[1] && *argv[1] != '-' : tool_names_agree(*argv, path);
}

static bool is_step(struct step_recorder *step, const char *path, uint64_t argv_address) {
    const struct step_options *options = step->options->step;
    if (options->rules.size == 0)
        return false;
    AUTO(buffer) struct buffer text = {0};
    AUTO(buffer) struct buffer words = {0};
    char **argv = read_arguments(step->thread->pid, argv_address, SIZE_MAX, &text, &words);
    struct step_rule rule;
    if (!argv || !step_rules_match(options->rules, path, argv, &rule))
        return false;
    step->inner_rules |= rule.mark;
    /* A configure script starts itself again under a better shell. */
    return rule.index != options->own_rule || step->thread->pid != step->first_process;
}

static bool replace_path(pid_t pid) {
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/exe", getpid());
    struct user_regs_struct registers;
    struct iovec vector = {&registers, sizeof(registers)};
    if (tracee_request(PTRACE_GETREGSET, pid, NT_PRSTATUS, (uintptr_t)&vector) < 0)
        return false;
    registers.FIRST_ARGUMENT = registers.STACK_POINTER - RED_ZONE_BYTES - sizeof(path);
    return tracee_write(pid, registers.FIRST_ARGUMENT, path, strlen(path) + 1) &&
           tracee_request(PTRACE_SETREGSET, pid, NT_PRSTATUS, (uintptr_t)&vector) == 0;
}

/* Else the call fails, and some callers then give the file to a shell. */
static bool can_start(const char *program) {
    char interpreter[PATH_MAX];
    char magic[SELFMAG];
    if (access(program, X_OK) < 0)
        return false;
    if (program_interpreter(program, interpreter))
        return access(interpreter, X_OK) == 0;
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, program, 0);
    return fd_read_at(fd, 0, magic, SELFMAG) >= 0 && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

void step_redirect(struct step_recorder *step, const char *path, const struct path_node *program,
                   uint64_t argv_address) {
    struct thread *thread = step->thread;
    thread->step.program = NULL;
    /* What a launcher starts has been through the cache. So have the parts of a tool. */
    if (thread->step.launcher) {
        thread->step.keeps_tools = tool_name_is_redirected(path);
        return;
    }
    if (thread->step.keeps_tools || step->decoder.is_confined || !(program->stamp.mode & S_IXUSR) ||
        !(is_tool(step, path, argv_address) || is_step(step, path, argv_address)) ||
        !can_start(program->path))
        return;
    /* To the launcher, a name without a slash is one to search for. */
    char spelled[PATH_MAX];
    if (path_format(spelled, "%s%s", strchr(path, '/') ? "" : "./", path) < 0)
        return;
    const char *copy = arena_strdup(&step->tree.arena, spelled);
    if (copy && replace_path(thread->pid))
        thread->step.program = copy;
}

static bool is_own_program(const char *link) {
    static struct stat own;
    struct stat status;
    return (own.st_ino || stat("/proc/self/exe", &own) == 0) && stat(link, &status) == 0 &&
           status.st_dev == own.st_dev && status.st_ino == own.st_ino;
}

void step_start_program(struct step_recorder *step) {
    struct thread *thread = step->thread;
    char link[64];
    char image[PATH_MAX];
    snprintf(link, sizeof(link), "/proc/%d/exe", thread->pid);
    thread->step.time_use = 0;
    memset(thread->step.question_counts, 0, sizeof(thread->step.question_counts));
    thread->just_examined = NULL;
    thread->step.launcher = is_own_program(link) ? thread->pid : 0;
    /* Most often this was just recorded; not so an interpreter that binfmt_misc chose. */
    if (thread->step.launcher || !read_link(link, image))
        return;
    step_execute(step, (struct named_path){.path = image, .follow = true});
    step_read_standard_input(step);
}
