#include "libs/local/path_settings.h"

#include <fcntl.h>
#include <string.h>

#include "libs/base/buffer.h"
#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/local/local.h"

enum {
    MAX_ENVIRONMENT_BYTES = 16 << 20,
};

static const char *const names[] = {
    "KILN_DIR",
    "KILN_ROOT",
    "KILN_TOKEN_FILE",
    "KILN_TLS_CA",
    "KILN_CLIENT_CERT",
    "KILN_CLIENT_KEY",
    "KILN_TLS_CERT",
    "KILN_TLS_KEY",
    "KILN_TLS_CLIENT_CA",
    "KILN_AUTH_TOKENS",
    "KILN_DEBUG_DIR",
    "KILN_ADOPT",
    "KILN_REMOTE_HEADERS_FILE",
    "KILN_REMOTE_PASSWORD_FILE",
};

static bool is_relative(const char *value) {
    return value && *value && *value != '/';
}

static void resolve_each(bool only_home) {
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *value = getenv(names[i]);
        if (!is_relative(value) || (only_home && !local_is_below_home(value)))
            continue;
        char path[PATH_MAX];
        if (local_resolve_path(value, path, NULL) == 0)
            setenv(names[i], path, true);
    }
}

void path_settings_make_absolute(void) {
    resolve_each(false);
}

void path_settings_expand_home(void) {
    resolve_each(true);
}

static bool parent_started_with(const char *name, const char *value) {
    char path[PATH_MAX];
    AUTO(buffer) struct buffer entries = {0};
    AUTO(fd) int fd = -1;
    if (path_format(path, "/proc/%d/environ", getppid()) == 0)
        fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fd_read_all(fd, MAX_ENVIRONMENT_BYTES, &entries) < 0 ||
        buffer_sink(&entries, (struct span){"", 1}) < 0)
        return false;
    for (const char *entry = NULL; (entry = strings_next(buffer_span(&entries), entry));) {
        const char *rest = text_after(entry, name);
        if (rest && *rest == '=' && strcmp(rest + 1, value) == 0)
            return true;
    }
    return false;
}

int path_settings_check_inherited(const char *name, struct error *err) {
    const char *value = getenv(name);
    if (!is_relative(value) || !parent_started_with(name, value))
        return 0;
    return error_set(err, -EINVAL,
                     "%s (%s) is relative, so it names another place in each directory of the "
                     "build; give an absolute path, or use `kiln build`",
                     name, value);
}

int path_settings_check_dir(const char *dir, struct error *err) {
    char lock[PATH_MAX];
    if (!is_relative(getenv("KILN_DIR")) ||
        (path_format(lock, "%s/run/cache.lock", dir) == 0 && access(lock, F_OK) == 0))
        return 0;
    return path_settings_check_inherited("KILN_DIR", err);
}
