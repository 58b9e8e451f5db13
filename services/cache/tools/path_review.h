/* What the rules of tool.h need to judge whether an entry may serve another checkout. The steps
 * of that review are in daemon/checkouts/path_leaks.h. */
#pragma once

#include "services/cache/action/cause.h"
#include "services/cache/action/input_set.h"
#include "services/cache/action/protocol.h"
#include "services/cache/action/relocation.h"

#define REMAP_HINT "; KILN_REMAP=1 hides it"
#define PATH_IN_OUTPUT "its path would end up in the output"

/* Whether the cause ends in REMAP_HINT. Those who find a leak add it freely, and it is removed
 * where something else is in the way: see checkouts/remap_advice.h and launcher/advice.h. */
bool remap_hint_is_in(const struct cause *cause);
void remap_hint_remove(struct cause *cause);

struct path_review {
    const struct relocation *relocation;
    const struct input_set *set; /* in the new checkout, where it has just matched */
    const struct query *query;
    struct cause *cause;
    bool has_failed; /* the stored run */

    /* What the tools find out on the way. */
    bool needs_expansion; /* whatever the run did with its roots */
    bool rewrites_output; /* by `rewrite` of tool.h */
    bool links_by_root;   /* a linker may know one of its files by a root's path */
    bool has_fragments;   /* of a linker script */
};

struct reviewed_file {
    const struct input *input;
    int fd;
    bool is_binary;
};

/* Whether the run read a source by an absolute path through a root that differs. */
bool path_review_has_absolute_source(const struct path_review *review);

/* Sets the cause, and returns true. */
bool path_leak_found(struct cause *cause, const char *before, const char *subject,
                     const char *after);

/* The same for a file that steers a tool. */
bool path_leak_in_text(const struct path_review *review, const struct reviewed_file *file);

/* A `leaks_through_command` (tool.h) for a tool whose uses of paths are not known, and that may run
 * under a command whose flags are all blind. */
bool path_leak_in_any_run(struct path_review *review);

/* Appends the whole file. Fails for a very large one. */
int reviewed_file_read(const struct reviewed_file *file, struct buffer *text);

/* Calls `has` on overlapping windows of a file. A file that cannot be read has it. */
bool file_has(int fd, bool (*has)(const void *context, struct span text), const void *context);
/* The last word is NULL. */
bool file_has_any_word(int fd, const char *const *words);

/* For file_has, with a struct relocation: whether the text holds an old root or a new one. */
bool text_has_either_root(const void *relocation, struct span text);
