#include "services/cache/tools/names.h"

#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

static const struct {
    bool is_redirected;
    const char *const *names;
} rows[] = {
#define ROW(id, tool, is_redirected, ...) {is_redirected, (const char *const[]){__VA_ARGS__, NULL}},
    TOOLS(ROW)
#undef ROW
};

/* A version or a flavour may follow the name. */
static bool starts_with_name(const char *word, const char *name) {
    static const char *const flavours[] = {"",        "posix", "win32", "real",
                                           "br_real", "bfd",   "gold",  NULL};
    const char *rest = *word == *name ? text_after(word, name) : NULL;
    return rest && strchr("-.", *rest) &&
           text_matches_any(rest + strspn(rest, "-.0123456789"), flavours);
}

/* The name starts one of the words between dashes and dots, since a target may come before it. */
enum tool_id tool_id_named(const char *path) {
    for (const char *word = path_basename(path);; word++) {
        for (enum tool_id id = 0; id < TOOL_COUNT; id++)
            for (const char *const *name = rows[id].names; *name; name++)
                if (starts_with_name(word, *name))
                    return id;
        word += strcspn(word, "-.");
        if (!*word)
            return TOOL_NONE;
    }
}

bool tool_name_is_c_driver(const char *path) {
    enum tool_id id = tool_id_named(path);
    return id == TOOL_GCC || id == TOOL_CLANG;
}

bool tool_names_agree(const char *a, const char *b) {
    return tool_id_named(a) == tool_id_named(b) ||
           (tool_name_is_c_driver(a) && tool_name_is_c_driver(b));
}

/* A project's own `tiny-cc` or `make.ld` is none, so short names need a target before them. */
bool tool_name_is_redirected(const char *path) {
    static const char *const clear_words[] = {"gcc",   "g++",   "gfortran",
                                              "clang", "rustc", "clippy-driver"};
    static const char *const clear_starts[] = {"cc*",     "c++*",  "ld*",    "lld*",    "ar*",
                                               "ranlib*", "mold*", "llvm-*", "protoc*", NULL};
    enum tool_id id = tool_id_named(path);
    if (id == TOOL_NONE || !rows[id].is_redirected)
        return false;
    const char *name = path_basename(path);
    if (text_matches_any(name, rows[id].names))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(clear_words); i++)
        if (strstr(name, clear_words[i]))
            return true;
    const char *dash = strchr(name, '-');
    return (dash && strchr(dash + 1, '-')) ||
           (text_matches_any(name, clear_starts) &&
            (text_after(name, "llvm-") || !dash || (dash[1] >= '0' && dash[1] <= '9')));
}
