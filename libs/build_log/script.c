#include "libs/build_log/script.h"

#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

static const struct interpreter {
    const char *name;          /* a version may follow it */
    const char *plain_options; /* these take no value, and the script still runs */
} interpreters[] = {
    {"sh", "euxv"}, {"bash", "euxv"}, {"dash", "euxv"}, {"ksh", "euxv"},
    {"zsh", "eux"}, {"perl", "wWT"},  {"ruby", "w"},    {"python", "bBEIOsSu"},
    {"node", ""},   {"lua", ""},      {"tclsh", ""},
};

static const struct interpreter *find_interpreter(const char *path) {
    const char *name = path_basename(path);
    for (size_t i = 0; i < ARRAY_SIZE(interpreters); i++) {
        const char *version = text_after(name, interpreters[i].name);
        if (version && !version[strspn(version, ".0123456789")])
            return &interpreters[i];
    }
    return NULL;
}

bool script_is_interpreter(const char *path) {
    return find_interpreter(path);
}

size_t script_find(const char *path, char *const *argv) {
    const struct interpreter *interpreter = find_interpreter(path);
    if (!interpreter || !argv || !*argv)
        return 0;
    for (size_t i = 1; argv[i]; i++) {
        const char *letters = text_after(argv[i], "-");
        if (!letters)
            return i;
        if (!*letters || letters[strspn(letters, interpreter->plain_options)])
            break;
    }
    return 0;
}
