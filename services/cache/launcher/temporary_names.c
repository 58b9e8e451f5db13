#include "services/cache/launcher/temporary_names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libs/base/text.h"
#include "services/cache/tools/project_files.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

enum {
    /* A shorter one would turn up in too many texts by chance. It is also that of mktemp's Xs. */
    MIN_NAME_LENGTH = 6,
    MAX_EXTENSION_LENGTH = 4,
};

/* Tools name further outputs after the stem. */
static void cut_extensions(char *name) {
    for (char *dot; (dot = strrchr(name, '.')) && dot > name; *dot = '\0')
        if (strlen(dot + 1) > MAX_EXTENSION_LENGTH || dot[1 + strspn(dot + 1, LETTERS)])
            return;
}

static bool has_number(const char *name) {
    for (; *name; name++)
        if (strspn(name, DIGITS) >= 3)
            return true;
    return false;
}

static bool looks_temporary(const char *name, bool is_among_temporary_files) {
    if (strlen(name) < MIN_NAME_LENGTH || name[strspn(name, LETTERS DIGITS "._-")])
        return false;
    const char *dot = strrchr(name, '.');
    return is_among_temporary_files || text_matches_any(name, probe_names) ||
           strcasestr(name, "tmp") || strcasestr(name, "temp") || has_number(name) ||
           (dot && strlen(dot + 1) >= MIN_NAME_LENGTH);
}

static bool is_elsewhere_too(const char *name, const char *directory,
                             const struct checkout *checkout) {
    for (size_t i = 0; i < checkout->roots.count; i++)
        if (strstr(checkout->paths[i], name) || strstr(name, checkout->paths[i]))
            return true;
    return strstr(directory, name) || strstr(checkout->source, name);
}

/* Takes the first component of the path that looks so. */
static void add_name_in(const char *path, const char *directory, struct checkout *checkout) {
    struct roots *roots = &checkout->roots;
    const char *scratch = getenv("TMPDIR");
    const char *temporary = path_below(path, scratch && *scratch ? scratch : P_tmpdir);
    for (const char *at = path; *(at += strspn(at, "/")); at += strcspn(at, "/")) {
        char *name = checkout->paths[roots->count];
        path_format(name, "%.*s", (int)strcspn(at, "/"), at);
        cut_extensions(name);
        if (looks_temporary(name, temporary && at == temporary + 1) &&
            !is_elsewhere_too(name, directory, checkout)) {
            roots->items[roots->count++] = (struct root){name, 0};
            return;
        }
    }
}

void temporary_names_add(const struct command *command, const char *directory,
                         struct checkout *checkout) {
    if (!command->rules->is_blind_to_output_name ||
        !command->rules->is_blind_to_output_name(command))
        return;
    if (command->output)
        add_name_in(command->output, directory, checkout);
    if (command->depfile)
        add_name_in(command->depfile, directory, checkout);
}
