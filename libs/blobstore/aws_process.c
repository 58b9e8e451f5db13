#include "libs/blobstore/aws_process.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"

#define TIMEOUT_NS (60 * NS_PER_SECOND)
#define POLL_NS (5 * NS_PER_MS)

/* It gets a process group of its own, so that all of it can be ended; and none of a service's
 * descriptors or signal settings. */
static pid_t start(struct span environment, const char *command, int output_fd) {
    AUTO(buffer) struct buffer storage = {0};
    char **variables = strings_to_array(environment, &storage);
    if (!variables)
        return -ENOMEM;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    pid_t id;
    char *arguments[] = {"sh", "-c", (char *)command, NULL};
    int r = -posix_spawn(&id, "/bin/sh", &actions, &attributes, arguments, variables);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return r < 0 ? r : id;
}

static int check_progress(const struct aws_search *search, int output_fd, int64_t deadline_ns,
                          struct error *err) {
    if (*search->stop)
        return -ECANCELED;
    if (clock_monotonic_ns() > deadline_ns)
        return error_set(err, -EAGAIN, "it did not end within a minute");
    struct stat output;
    if (fstat(output_fd, &output) == 0 && output.st_size > AWS_MAX_ANSWER_BYTES)
        return error_set(err, -ENOKEY, "it prints too much");
    return 0;
}

static int await(const struct aws_search *search, pid_t id, int output_fd, struct error *err) {
    int64_t deadline_ns = clock_monotonic_ns() + TIMEOUT_NS;
    /* Where SIGCHLD is ignored there is no status, and the output alone decides. */
    int status = 0;
    while (waitpid(id, &status, WNOHANG) == 0) {
        int r = check_progress(search, output_fd, deadline_ns, err);
        if (r < 0) {
            kill(-id, SIGKILL);
            waitpid(id, NULL, 0);
            return r;
        }
        clock_sleep_ns(POLL_NS);
    }
    if (WIFSIGNALED(status))
        return error_set(err, -ENOKEY, "it was ended by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        return error_set(err, -ENOKEY, "it exited with %d; run it by hand to see why",
                         WEXITSTATUS(status));
    return 0;
}

static int run(const struct aws_search *search, const char *command, struct aws_credentials *ret,
               struct error *err) {
    /* A pipe would stay open for as long as any agent that the command starts. */
    AUTO(fd) int fd = memfd_create("kiln-credentials", MFD_CLOEXEC);
    if (fd < 0)
        return error_set(err, -EAGAIN, "%s", strerror(errno));
    pid_t id = start(search->environment, command, fd);
    if (id < 0)
        return error_set(err, -ENOKEY, "run /bin/sh: %s", strerror(-id));
    int r = await(search, id, fd, err);
    if (r < 0)
        return r;
    AUTO(buffer) struct buffer output = {0};
    lseek(fd, 0, SEEK_SET);
    if (fd_read_all(fd, AWS_MAX_ANSWER_BYTES, &output) < 0)
        return error_set(err, -ENOKEY, "it prints too much");
    return aws_credentials_parse(buffer_span(&output), AWS_FORMAT_PROCESS, ret, err);
}

int aws_process_run(const struct aws_search *search, const char *command,
                    struct aws_credentials *ret, struct error *err) {
    int r = run(search, command, ret, err);
    return r < 0 ? error_wrap(err, r, "the profile's credential_process") : 0;
}
