#include "services/cache/action/executable.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libs/base/file.h"
#include "libs/base/text.h"

enum {
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
    MAX_SYMLINKS = 40,
};

/* Whether `path` leads, through symbolic links, to a program with one of these names. */
static bool leads_to(const char *path, const char *const *names) {
    char links[2][PATH_MAX];
    for (int i = 0; i < MAX_SYMLINKS; i++) {
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof(target) - 1);
        if (length <= 0)
            break;
        target[length] = '\0';
        int dir_length = target[0] == '/' ? 0 : (int)(path_basename(path) - path);
        if (path_format(links[i % 2], "%.*s%s", dir_length, path, target) < 0)
            break;
        path = links[i % 2];
    }
    return text_matches_any(path_basename(path), names);
}

/* Whether `path` is a cache under a compiler's name. Each of those searches PATH for the first tool
 * that is not itself, so two of them would call each other for ever. */
static bool is_stand_in(const char *path, const struct stat *status) {
    static const char *const caches[] = {"kiln-cc", "ccache", "sccache", "buildcache", NULL};
    if (text_matches_any(path_basename(path), caches))
        return false;
    struct stat self;
    return leads_to(path, caches) ||
           (stat((const char *)getauxval(AT_EXECFN), &self) == 0 && file_is_same(&self, status));
}

void executable_find(const char *name, char **argv, struct executable *ret) {
    ret->argv = argv;
    ret->stand_in[0] = '\0';
    struct stat status;
    bool passed_stand_in = false;
    if (strchr(name, '/')) {
        passed_stand_in = stat(name, &status) == 0 && is_stand_in(name, &status);
        if (!passed_stand_in && path_format(ret->path, "%s", name) == 0)
            return;
        if (passed_stand_in)
            path_format(ret->stand_in, "%s", name);
        name = path_basename(name);
    }
    for (const char *dir = getenv("PATH") ?: "/bin:/usr/bin";; dir++) {
        int length = (int)strcspn(dir, ":");
        if (path_format(ret->path, "%.*s/%s", length ?: 1, length ? dir : ".", name) == 0 &&
            stat(ret->path, &status) == 0 && S_ISREG(status.st_mode) &&
            access(ret->path, X_OK) == 0) {
            if (!is_stand_in(ret->path, &status))
                break;
            if (!passed_stand_in)
                path_format(ret->stand_in, "%s", ret->path);
            passed_stand_in = true;
        }
        dir += length;
        if (!*dir) {
            ret->path[0] = '\0';
            return;
        }
    }
    /* A driver looks for its own parts beside whatever its name leads to on PATH. */
    if (passed_stand_in)
        argv[0] = ret->path;
}

static void exec_with_shell(const struct executable *tool) {
    size_t count = 0;
    while (tool->argv[count])
        count++;
    const char **argv = calloc(count + 2, sizeof(char *));
    if (!argv)
        return;
    memcpy(argv + 1, tool->argv, count * sizeof(char *));
    argv[0] = "sh";
    argv[1] = tool->path;
    execv("/bin/sh", (char **)argv);
    free(argv);
}

void executable_hide_variables(const struct executable *tool) {
    for (const char *name = NULL; (name = strings_next(tool->hidden_variables, name));)
        unsetenv(name);
}

void executable_exec(const struct executable *tool) {
    executable_hide_variables(tool);
    execv(tool->path, tool->argv);
    if (errno == ENOEXEC)
        exec_with_shell(tool);
    int cause = errno;
    dprintf(STDERR_FILENO, "kiln-cc: %s: %s\n", tool->argv[0],
            tool->path[0] ? strerror(cause) : "command not found");
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}
