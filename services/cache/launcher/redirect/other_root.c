#include "services/cache/launcher/redirect/other_root.h"

#include <alloca.h>
#include <string.h>
#include <unistd.h>

#include "libs/base/file.h"
#include "libs/preload/image.h"
#include "libs/preload/machine_code.h"
#include "services/cache/launcher/redirect/environment.h"

enum {
    MAX_ARGUMENTS = 64,
    MAX_DIRECTORY_BYTES = 1024,
};

static __attribute__((noinline)) bool is_other_root(const char *directory) {
    size_t length = strlen(directory);
    if (length == 0 || length > MAX_DIRECTORY_BYTES)
        return false;
    char *path = alloca(length + sizeof(OWN_LOADER));
    stpcpy(stpcpy(path, directory), OWN_LOADER);
    if (access(path, F_OK) < 0)
        return false;
    /* The machine's own loader is also found under /usr. */
    *strrchr(path, '/') = '\0';
    struct stat its, outside;
    return stat(path, &its) == 0 && stat(path + length, &outside) == 0 &&
           !file_is_same(&its, &outside);
}

/* A compiler's sysroot looks the same, and nothing runs in it. */
static bool mentions_sysroot(const char *word) {
    return strstr(word, "sysroot") || strstr(word, "SYSROOT");
}

static bool names_other_root(char *const *argv) {
    size_t count = words_count(argv);
    for (size_t i = 1; i < count && i < MAX_ARGUMENTS; i++) {
        if (mentions_sysroot(argv[i]) || (*argv[i - 1] == '-' && mentions_sysroot(argv[i - 1])))
            continue;
        const char *equals = *argv[i] == '-' ? strchr(argv[i], '=') : NULL;
        if (is_other_root(equals ? equals + 1 : argv[i]))
            return true;
    }
    return false;
}

bool other_root_is_likely(unsigned calls, char *const *argv) {
    return (calls & CALLS_ROOT) && (!(calls & CALLS_JOB_CONTROL) || names_other_root(argv));
}
