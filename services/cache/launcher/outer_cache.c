#include "services/cache/launcher/outer_cache.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/common/program.h"

enum {
    MAX_ANCESTORS = 32,
};

static const char *const caches[] = {
    "ccache*", "sccache*",  "buildcache*", "cachepot*",  "kache", "distcc*", "icecc*",
    "gomacc",  "rewrapper", "reproxy",     "firebuild*", "nocc*", NULL,
};
/* No cache runs a compiler by way of these. */
static const char *const build_tools[] = {"make", "gmake", "ninja", "samu", "cargo", "kiln", NULL};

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
    return text_matches_any(path_basename(image), caches) || program_of(image) == PROGRAM_DRIVER;
}

bool outer_cache_is_present(void) {
    pid_t pid = getppid();
    for (int depth = 0; pid > 0 && depth < MAX_ANCESTORS; depth++) {
        char name[PATH_MAX];
        pid_t parent = read_status(pid, name);
        if (text_matches_any(name, build_tools))
            return false;
        if (text_matches_any(name, caches) || runs_a_cache(pid))
            return true;
        pid = parent;
    }
    return false;
}
