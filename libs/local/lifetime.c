/* Starting, claiming and stopping a local service. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/local/local.h"

enum {
    START_TIMEOUT_MS = 10000,
    CLAIM_TIMEOUT_MS = 2000,
    KILL_TIMEOUT_MS = 5000,
    POLL_MS = 2,
    MAX_LOG_BYTES = 1 << 20,
    /* Where the service inherits a pipe, whose closing tells that it has exited. */
    LIFELINE_FD = 3,
};

static int64_t deadline_in(int ms) {
    return clock_monotonic_ns() + ms * NS_PER_MS;
}

static int open_run_file(int run_fd, const char *name, const char *suffix, int flags) {
    char file[NAME_MAX];
    snprintf(file, sizeof(file), "%s%s", name, suffix);
    int fd = openat(run_fd, file, flags | O_CLOEXEC, 0600);
    return fd < 0 ? negative_errno() : fd;
}

static int lock_until(int fd, int64_t deadline_ns) {
    while (fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0) {
        if (errno != EAGAIN && errno != EACCES)
            return negative_errno();
        if (clock_monotonic_ns() > deadline_ns)
            return -EBUSY;
        clock_sleep_ns(POLL_MS * NS_PER_MS);
    }
    return 0;
}

/* The pid that holds the lock, 0 if it is in another pid namespace, or -1 if there is none. */
static pid_t lock_holder(int fd) {
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK ? -1 : lock.l_pid;
}

int local_claim(int run_fd, const char *name, struct error *err) {
    AUTO(fd) int fd = open_run_file(run_fd, name, ".lock", O_RDWR | O_CREAT);
    int r = fd < 0 ? fd : lock_until(fd, deadline_in(CLAIM_TIMEOUT_MS));
    if (r == -EBUSY)
        return error_set(err, r, "kiln-%s already runs for this KILN_DIR, as process %d", name,
                         lock_holder(fd));
    return r < 0 ? error_wrap(err, r, "lock run/%s.lock", name) : MOVE_FD(fd);
}

bool local_is_running(const char *dir, const char *name) {
    char file[NAME_MAX];
    snprintf(file, sizeof(file), "%s.sock", name);
    AUTO(fd) int fd = local_connect(dir, file);
    return fd >= 0 || fd == -EAGAIN;
}

void local_find_program(const char *name, char *ret) {
    char self[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", self, sizeof(self) - 1);
    self[length < 0 ? 0 : length] = '\0';
    int dir_length = (int)(path_basename(self) - self);
    if (path_format(ret, "%.*skiln-%s", dir_length, self, name) < 0 || access(ret, X_OK) < 0)
        path_format(ret, "kiln-%s", name);
}

/* Runs in a new process, and leaves behind all that ties it to the build that started it. */
static _Noreturn void become_service(char *const *words, int log_fd, int lifeline_fd) {
    if (setsid() < 0 || fork() != 0)
        _exit(0);
    log_fd = fcntl(log_fd, F_DUPFD, LIFELINE_FD + 1);
    lifeline_fd = fcntl(lifeline_fd, F_DUPFD, LIFELINE_FD + 1);
    int null_fd = open("/dev/null", O_RDWR);
    if (dup2(null_fd, STDIN_FILENO) < 0 || dup2(null_fd, STDOUT_FILENO) < 0 ||
        dup2(log_fd, STDERR_FILENO) < 0 || dup2(lifeline_fd, LIFELINE_FD) < 0 || chdir("/") < 0)
        _exit(1);
    fd_close_from(LIFELINE_FD + 1, -1);

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* fakeroot and its kin would lie to the service long after their build has ended. */
    unsetenv("LD_PRELOAD");
    unsetenv("LD_AUDIT");

    execvp(*words, words);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", *words, strerror(errno));
    _exit(1);
}

/* Quotes the service's last words. */
static int explain_failure(int log_fd, off_t start, const char *name, struct error *err) {
    char text[4096];
    ssize_t length = pread(log_fd, text, sizeof(text) - 1, start);
    while (length > 0 && text[length - 1] == '\n')
        length--;
    text[length < 0 ? 0 : length] = '\0';
    const char *newline = strrchr(text, '\n');
    return error_set(err, -ECHILD, "kiln-%s did not start: %s", name,
                     length <= 0 ? "it left no message"
                     : newline   ? newline + 1
                                 : text);
}

static int spawn(const char *dir, int run_fd, const char *name, const char *const *flags,
                 struct error *err) {
    AUTO(fd) int log_fd = open_run_file(run_fd, name, ".log", O_RDWR | O_CREAT | O_APPEND);
    if (log_fd < 0)
        return error_wrap(err, log_fd, "cannot write to KILN_DIR (%s)", dir);
    off_t log_start = lseek(log_fd, 0, SEEK_END);
    if (log_start > MAX_LOG_BYTES && ftruncate(log_fd, 0) == 0)
        log_start = 0;

    char program[PATH_MAX];
    local_find_program(name, program);
    const char *words[LOCAL_MAX_FLAGS + 4] = {program, "--dir", dir};
    for (size_t i = 0; flags && flags[i] && i < LOCAL_MAX_FLAGS; i++)
        words[3 + i] = flags[i];
    int lifeline[2];
    if (pipe2(lifeline, O_CLOEXEC) < 0)
        return error_wrap(err, negative_errno(), "start kiln-%s", name);
    AUTO(fd) int lifeline_fd = lifeline[0];
    pid_t pid = fork();
    if (pid == 0)
        become_service((char *const *)words, log_fd, lifeline[1]);
    fd_cleanup(&lifeline[1]);
    if (pid < 0)
        return error_wrap(err, negative_errno(), "start kiln-%s", name);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;

    for (int64_t deadline = deadline_in(START_TIMEOUT_MS); clock_monotonic_ns() < deadline;) {
        bool exited = poll(&(struct pollfd){.fd = lifeline_fd}, 1, POLL_MS) > 0;
        if (local_is_running(dir, name))
            return 1;
        if (exited)
            return explain_failure(log_fd, log_start, name, err);
    }
    return error_set(err, -ETIMEDOUT, "kiln-%s did not start within %d s; see %s/run/%s.log", name,
                     START_TIMEOUT_MS / 1000, dir, name);
}

int local_start(const char *dir, const char *name, struct error *err) {
    return local_start_with(dir, name, NULL, err);
}

int local_start_with(const char *dir, const char *name, const char *const *flags,
                     struct error *err) {
    if (local_is_running(dir, name))
        return 0;
    AUTO(fd) int run_fd = local_open_run_dir(dir, err);
    if (run_fd < 0)
        return run_fd;
    AUTO(fd) int start_fd = open_run_file(run_fd, name, ".start", O_RDWR | O_CREAT);
    if (start_fd < 0)
        return error_wrap(err, start_fd, "cannot write to KILN_DIR (%s)", dir);
    int r = lock_until(start_fd, deadline_in(START_TIMEOUT_MS));
    if (local_is_running(dir, name))
        return 0;
    if (r == -EBUSY)
        return error_set(err, -ETIMEDOUT, "process %d has been starting kiln-%s for too long",
                         lock_holder(start_fd), name);
    if (r < 0)
        return error_wrap(err, r, "lock %s/run/%s.start", dir, name);
    return spawn(dir, run_fd, name, flags, err);
}

/* Whether `pid` let go of the lock in time. */
static bool signal_and_wait(int lock_fd, pid_t pid, int number, int timeout_ms) {
    /* In this order: a late SIGCONT would discard the SIGSTOP by which LeakSanitizer attaches to a
     * process that exits, and leave it waiting for ever. */
    kill(pid, SIGCONT);
    kill(pid, number);
    for (int64_t deadline = deadline_in(timeout_ms); lock_holder(lock_fd) == pid;) {
        if (clock_monotonic_ns() > deadline)
            return false;
        clock_sleep_ns(POLL_MS * NS_PER_MS);
    }
    return true;
}

int local_stop(const char *dir, const char *name, int timeout_ms, struct error *err) {
    char path[PATH_MAX];
    if (path_format(path, "%s/run/%s.lock", dir, name) < 0)
        return error_wrap(err, -ENAMETOOLONG, "%s", dir);
    AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    if (fd < 0)
        return error_wrap(err, negative_errno(), "open %s", path);
    pid_t pid = lock_holder(fd);
    if (pid < 0)
        return 0;
    if (pid == 0)
        return error_set(err, -ESRCH, "kiln-%s runs in another container; stop it there", name);
    if (signal_and_wait(fd, pid, SIGTERM, timeout_ms) ||
        signal_and_wait(fd, pid, SIGKILL, KILL_TIMEOUT_MS))
        return 1;
    return error_set(err, -ETIMEDOUT, "kiln-%s (process %d) does not end", name, pid);
}
