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

static bool has_word(struct span arguments, const char *const *patterns) {
    for (const char *word = NULL; (word = strings_next(arguments, word));)
        if (text_matches_any(word, patterns))
            return true;
    return false;
}

static bool has_letter(struct span arguments, const char *letters) {
    for (const char *word = NULL; (word = strings_next(arguments, word));)
        if (word[0] == '-' && word[1] != '-' && strpbrk(word, letters))
            return true;
    return false;
}

/* As in `tar xzf` and `tar -xzf`. */
static bool extracts(struct span arguments) {
    const char *first = strings_next(arguments, strings_next(arguments, NULL)) ?: "";
    return strcmp(first, "--extract") == 0 ||
           (strchr(first, 'x') && !first[strspn(first, "-xfvzjJaopm")]);
}

/* Whether a format of `find -printf` has one. */
static bool prints_time(struct span arguments) {
    for (const char *word = NULL; (word = strings_next(arguments, word));)
        for (const char *at = word; (at = strchr(at, '%'));) {
            at += 1 + strspn(at + 1, "-+ #.0123456789");
            if (*at && strchr("aAcCtTB", *at))
                return true;
        }
    return false;
}

/* Of the utilities whose job it is, or can be. 0 for any other. */
static enum time_use use_of_utility(const char *name, struct span arguments) {
    if ((text_ends_with(name, "tar") || strcmp(name, "jar") == 0) && extracts(arguments))
        return TIME_USE_POSSIBLE;
    if (text_matches_any(name, WORDS("tar", "bsdtar", "cpio", "pax", "zip", "jar", "stat", "date")))
        return has_word(arguments, WORDS("--mtime*")) && !has_word(arguments, WORDS("--clamp*"))
                   ? TIME_USE_POSSIBLE
                   : TIME_USE_EXACT;
    if (text_matches_any(name, WORDS("gzip", "pigz")))
        return has_letter(arguments, "dn") ? TIME_USE_NONE : TIME_USE_EXACT_OF_ALL;
    if (strcmp(name, "find") == 0 &&
        (has_word(arguments, WORDS("-ls", "-newermt")) || prints_time(arguments)))
        return TIME_USE_EXACT;
    if (strcmp(name, "ls") == 0 && has_letter(arguments, "lgno"))
        return TIME_USE_EXACT;
    bool compares = false;
    if (text_matches_any(name, WORDS("test", "[", "find")))
        compares = has_word(arguments, WORDS("-nt", "-ot", "-newer*"));
    else if (text_matches_any(name, WORDS("cp", "mv")))
        compares = has_word(arguments, WORDS("--u*")) || has_letter(arguments, "u");
    else if (strcmp(name, "ls") == 0)
        compares = has_word(arguments, WORDS("--sort*")) || has_letter(arguments, "t");
    return compares ? TIME_USE_CERTAIN : 0;
}

enum time_use time_use_of(struct time_uses *uses, pid_t pid) {
    char link[64];
    char image[PATH_MAX];
    snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    AUTO(buffer) struct buffer line = {0};
    if (!read_link(link, image) || tracee_read_file(pid, "cmdline", &line) < 0)
        return TIME_USE_CERTAIN;
    enum time_use use = use_of_utility(path_basename(image), buffer_span(&line));
    if (use)
        return use;
    return configurer_is_running(image, buffer_span(&line)) ? TIME_USE_BY_SCRIPT
                                                            : look_up(uses, image);
}

/* However a script makes up the operator, it is a string in the shell's memory during the call. */
bool time_use_has_operator(pid_t pid) {
    return tracee_may_hold_string(pid, "-nt") || tracee_may_hold_string(pid, "-ot");
}
