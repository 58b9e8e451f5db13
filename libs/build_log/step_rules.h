/* The `steps` of a project's kiln.yaml, in the form that `kiln build` leaves in a build's directory
 * for the redirecting library and the launchers.
 *
 * A rule's pattern is compared with the program and its arguments, joined by spaces. `*` stands for
 * any text. These refinements make a pattern mean what its author thinks:
 *
 * 1. The pattern's first word is about the program. So a rule for configure scripts does not match
 *    `chmod +x ./configure`, or a `sh -c` that mentions one.
 * 2. Without a slash that word is compared with the program's name, and with one with its path.
 * 3. An interpreter's script (script.h) counts as a program too, as in `bash ../libtool`.
 * 4. A `*` that is a word of its own also stands for no argument at all.
 * 5. A "./" before the program or the first argument makes no difference.
 *
 * The file lasts only as long as its build, so it has no version. Each rule is its `has_env`, and
 * then its pattern, `env` and `outputs` as sized fields.
 *
 * step_rules_match neither allocates nor takes a lock: it runs between vfork and exec. */
#pragma once

#include "libs/base/buffer.h"

struct step_rule {
    size_t index; /* in the file's order, from 0 */
    uint64_t
        mark; /* one bit, which its pattern chooses, so that an entry can keep a set of rules */
    bool has_env;
    /* Strings that each end in NUL, as strings_next reads them. */
    struct span env;     /* names */
    struct span outputs; /* absolute paths, with no "." or ".." in them */
};

/* Appends a rule. The words of `pattern` have one space between them, and none around them. */
void step_rules_put(struct buffer *out, const char *pattern, const struct step_rule *rule);

/* Appends the rules of the build in this directory to `ret`: nothing if it has none. */
int step_rules_read(const char *build_directory, struct buffer *ret);

/* Finds the first rule for the program at `path`. The spans of `ret` point into `rules`. */
bool step_rules_match(struct span rules, const char *path, char *const *argv,
                      struct step_rule *ret);

/* The launcher calls the first, and `kiln build` reports the rules that were never noted. */
void step_rules_note_match(const char *build_directory, size_t index);
/* For a step that has hit: notes the rules that had matched inside it, by their marks. */
void step_rules_note_marks(const char *build_directory, struct span rules, uint64_t marks);
bool step_rules_was_matched(const char *build_directory, size_t index);
