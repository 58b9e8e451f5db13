#include "libs/symbols/indexer.h"

#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/vector.h"
#include "libs/symbols/index_builder.h"

enum {
    MAX_CPU_SECONDS = 600,
    EXIT_DAMAGED = 3,
};

struct appender {
    int fd;
    uint64_t size;
    struct error *err;
};

static int append(void *context, struct span piece) {
    struct appender *appender = context;
    int r = appender->fd < 0 ? appender->fd : fd_write_all(appender->fd, piece);
    appender->size += piece.size;
    return r < 0 ? error_wrap(appender->err, r, "write to the service's disk") : 0;
}

static int write_input(const struct indexer_files *files, int fd, struct error *err) {
    AUTO(vector) VECTOR(uint64_t) sizes = {0};
    int r = 0;
    for (size_t i = 0; i < files->count && r == 0; i++) {
        struct appender out = {fd, 0, err};
        r = files->read(files->context, i, append, &out, err);
        r = r ?: vector_push(&sizes, out.size);
        r = r ?: append(&out, (struct span){&(uint64_t){0}, -out.size % 8});
    }
    r = r ?: vector_push(&sizes, files->count);
    return r ?: append(&(struct appender){fd, 0, err}, (struct span){sizes.items, 8 * sizes.count});
}

static int run_process(const int fds[3], int *ret_status) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++)
        posix_spawn_file_actions_adddup2(&actions, fds[i], i);
    pid_t pid;
    char *arguments[] = {program_invocation_short_name, INDEXER_ARGUMENT, NULL};
    int r = -posix_spawn(&pid, "/proc/self/exe", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (r == 0 && waitpid(pid, ret_status, 0) < 0)
        r = errno == EINTR ? 0 : negative_errno();
    return r;
}

int indexer_run(const char *dir, const struct indexer_files *files, struct mapping *ret,
                struct error *err) {
    AUTO(fd) int input = file_create_nameless(dir);
    AUTO(fd) int output = file_create_nameless(dir);
    AUTO(fd) int errors = file_create_nameless(dir);
    int r = write_input(files, output < 0 ? output : errors < 0 ? errors : input, err);
    int status = 0;
    if (r < 0)
        return r;
    if ((r = run_process((int[]){input, output, errors}, &status)) < 0)
        return error_wrap(err, r, "start the indexer");
    if (status == 0)
        return mapping_of_fd(output, ret);
    if (WIFSIGNALED(status))
        return error_set(err, WTERMSIG(status) == SIGKILL ? -ENOMEM : -EINVAL,
                         "reading it ended with the signal %s: it is damaged, or too large",
                         sigabbrev_np(WTERMSIG(status)) ?: "of no name");
    char text[sizeof(err->message)] = "";
    return error_set(err, WEXITSTATUS(status) == EXIT_DAMAGED ? -EINVAL : -EIO, "%s",
                     pread(errors, text, sizeof(text) - 1, 0) > 0 ? text : "the indexer failed");
}

static int build(struct error *err) {
    AUTO(mapping) struct mapping input = {0};
    AUTO(vector) VECTOR(struct span) files = {0};
    int r = mapping_of_fd(STDIN_FILENO, &input);
    struct cursor in = cursor_at(input.bytes, input.bytes.size - 8);
    uint64_t count = cursor_fixed(&in, 8);
    struct cursor sizes = cursor_at(input.bytes, input.bytes.size - 8 * (count + 1));
    in = cursor_over(input.bytes);
    for (uint64_t i = 0; i < count && !sizes.failed && r == 0; i++) {
        uint64_t size = cursor_fixed(&sizes, 8);
        r = vector_push(&files, cursor_take(&in, size));
        cursor_take(&in, -size % 8);
    }
    AUTO(buffer) struct buffer index = {0};
    return r ?: files.count == 0 ? -EBADF
                : symbol_index_build(files.items, files.count, &index, err)
                      ?: fd_write_all(STDOUT_FILENO, buffer_span(&index));
}

int indexer_main(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CPU, &(struct rlimit){MAX_CPU_SECONDS, MAX_CPU_SECONDS});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    struct error err = {0};
    int r = build(&err);
    if (r < 0)
        fputs(error_text(&err, r), stderr);
    return r == 0 ? EXIT_SUCCESS : r == -EINVAL ? EXIT_DAMAGED : EXIT_FAILURE;
}
