#include "services/cache/observer/step/time_use.h"

#include <stdio.h>

#include "libs/base/text.h"
#include "services/cache/observer/call.h"
#include "services/cache/observer/tracee.h"
#include "services/cache/tools/configurers.h"
#include "services/cache/tools/identity.h"

static enum time_use use_of_image(const char *image) {
    if (identity_is_gnu_make(image) ||
        text_matches_any(path_basename(image), WORDS("ninja", "samu")))
        return TIME_USE_CERTAIN;
    if (identity_of_tool(image) != TOOL_NONE)
        return TIME_USE_NONE;
    switch (identity_of_other_program(image)) {
    case ROLE_UTILITY:
        return TIME_USE_NONE;
    case ROLE_SHELL:
        return TIME_USE_BY_OPERATOR;
    default:
        return TIME_USE_POSSIBLE;
    }
}

static enum time_use look_up(struct time_uses *uses, const char *image) {
    VECTOR_EACH (known, &uses->images) {
        if (strcmp(known->path, image) == 0)
            return known->use;
    }
    enum time_use use = use_of_image(image);
    AUTO(memory) char *path = strdup(image);
    if (path && vector_add(&uses->images, path, use) == 0)
        path = NULL;
    return use;
}

/* test -nt, and cp -u. */
static bool is_told_to_compare(const char *image, struct span arguments) {
    if (!text_matches_any(path_basename(image), WORDS("test", "[", "cp", "mv")))
        return false;
    for (const char *word = NULL; (word = strings_next(arguments, word));)
        if (text_matches_any(word, WORDS("-nt", "-ot", "--u*")) ||
            (word[0] == '-' && word[1] != '-' && strchr(word, 'u')))
            return true;
    return false;
}

enum time_use time_use_of(struct time_uses *uses, pid_t pid) {
    char link[64];
    char image[PATH_MAX];
    snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    AUTO(buffer) struct buffer line = {0};
    if (!read_link(link, image) || tracee_read_file(pid, "cmdline", &line) < 0 ||
        is_told_to_compare(image, buffer_span(&line)))
        return TIME_USE_CERTAIN;
    return configurer_is_running(image, buffer_span(&line)) ? TIME_USE_BY_SCRIPT
                                                            : look_up(uses, image);
}

/* However a script makes up the operator, it is a string in the shell's memory during the call. */
bool time_use_has_operator(pid_t pid) {
    return tracee_may_hold_string(pid, "-nt") || tracee_may_hold_string(pid, "-ot");
}
