#include "services/cache/launcher/outer_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/tools/names.h"

enum {
    MAX_ANCESTORS = 64,
};

static const char *const caches[] = {
    "ccache*", "sccache*",  "buildcache*", "cachepot*",  "kache", "distcc*", "icecc*",
    "gomacc",  "rewrapper", "reproxy",     "firebuild*", "nocc*", NULL,
};
/* No cache runs a compiler by way of these. */
static const char *const build_tools[] = {"make", "gmake", "ninja", "samu", "cargo", "kiln", NULL};
/* These take a compile as their arguments, and keep nothing of it. */
static const char *const plain_wrappers[] = {
    "libtool", "doltlibtool", "slibtool*", "depcomp", "compile", "cmake", "kiln-cc",
    "time",    "timeout",     "flock",     "strace",  "perf",    "bear",  "mpicc*",
    "mpic++*", "mpicxx*",     "xargs",     "find",    NULL,
};

/* Gives the name that the process was started by, in PATH_MAX bytes. Returns its parent, or 0. */
static pid_t read_status(pid_t pid, char *ret_name) {
    char path[PATH_MAX];
    char text[128] = "";
    path_format(path, "/proc/%d/stat", pid);
    AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    fd_read_full(fd, text, sizeof(text) - 1);
    /* PID (NAME) STATE PARENT */
    const char *start = strchr(text, '(');
    const char *end = strrchr(text, ')');
    *ret_name = '\0';
    if (!start || !end || end < start || strlen(end) < sizeof(") S "))
        return 0;
    path_format(ret_name, "%.*s", (int)(end - start - 1), start + 1);
    return (pid_t)strtol(end + strlen(") S "), NULL, 10);
}

/* A cache may pose as the compiler, through a link or as a copy. */
static bool runs_a_cache(pid_t pid) {
    char path[PATH_MAX];
    char image[PATH_MAX];
    path_format(path, "/proc/%d/exe", pid);
    ssize_t length = readlink(path, image, sizeof(image) - 1);
    image[length < 0 ? 0 : length] = '\0';
    return text_matches_any(path_basename(image), caches) || tool_name_is_c_driver(image);
}

static bool has_word(char *const *argv, const char *word) {
    for (; *argv; argv++)
        if (strcmp(*argv, word) == 0)
            return true;
    return false;
}

/* A cache may spell the source's directory otherwise. A shell's command line is no file's name. */
static bool names_source(const char *word, const char *source) {
    return strcmp(word, source) == 0 ||
           (!strchr(word, ' ') && strcmp(path_basename(word), path_basename(source)) == 0);
}

/* Of a command line whose words end in NUL. For a shell, it is the script's name. */
static const char *program_name(const char *word, const char *end) {
    static const char *const shells[] = {"sh", "bash", "dash", "ash", "ksh", NULL};
    if (!text_matches_any(path_basename(word), shells))
        return path_basename(word);
    do
        word += strlen(word) + 1;
    while (word < end && *word == '-');
    return word < end ? path_basename(word) : "";
}

/* Whether the process was given this compile: its source and one of its options, or a response file
 * that may hold them. */
static bool wraps_compile(pid_t pid, char *const *argv, const char *source) {
    char path[PATH_MAX];
    path_format(path, "/proc/%d/cmdline", pid);
    AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO(buffer) struct buffer words = {0};
    if (fd < 0 || fd_read_all(fd, SIZE_MAX, &words) < 0 || words.size == 0)
        return false;
    words.data[words.size - 1] = '\0';
    bool has_source = false, has_option = false, has_response_file = false;
    const char *word = (const char *)words.data, *end = word + words.size;
    if (text_matches_any(program_name(word, end), plain_wrappers))
        return false;
    for (; word < end; word += strlen(word) + 1) {
        has_source |= names_source(word, source);
        has_option |= *word == '-' && has_word(argv, word);
        has_response_file |= *word == '@' && (has_word(argv, word) || access(word + 1, R_OK) == 0);
    }
    return (has_source && has_option) || has_response_file;
}

/* Runtimes make pairs of these for themselves. Such a row ends with the inode. */
static bool is_unnamed_socket(ino_t inode) {
    char ending[32];
    snprintf(ending, sizeof(ending), " %ju\n", (uintmax_t)inode);
    AUTO(buffer) struct buffer table = {0};
    return file_read(AT_FDCWD, "/proc/net/unix", SIZE_MAX, &table) >= 0 &&
           span_contains(buffer_span(&table), ending);
}

/* A pipe or a socket with a name is how a server hears from its clients. */
static int find_server_end(void *context, int dir_fd, const char *name, int type) {
    struct stat status;
    if (strtol(name, NULL, 10) <= STDERR_FILENO || fstatat(dir_fd, name, &status, 0) < 0)
        return 0;
    if (S_ISSOCK(status.st_mode))
        return is_unnamed_socket(status.st_ino) ? 0 : -EEXIST;
    char target[PATH_MAX] = "";
    if (!S_ISFIFO(status.st_mode) || readlinkat(dir_fd, name, target, sizeof(target) - 1) < 0)
        return 0;
    return *target == '/' ? -EEXIST : 0;
}

static bool may_be_server(pid_t pid) {
    char path[PATH_MAX];
    path_format(path, "/proc/%d/fd", pid);
    return directory_visit(AT_FDCWD, path, find_server_end, NULL) == -EEXIST;
}

bool outer_cache_is_present(char *const *argv, const char *source, bool is_in_build) {
    pid_t pid = getppid();
    for (int depth = 0; pid > 0 && depth < MAX_ANCESTORS; depth++) {
        char name[PATH_MAX];
        pid_t parent = read_status(pid, name);
        if (text_matches_any(name, build_tools))
            return false;
        if (text_matches_any(name, caches) || runs_a_cache(pid) || wraps_compile(pid, argv, source))
            return true;
        if (is_in_build && may_be_server(pid))
            return true;
        pid = parent;
    }
    /* It does not descend from `kiln build`, so a server has started it. */
    return is_in_build;
}
