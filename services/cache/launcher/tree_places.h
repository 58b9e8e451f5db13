/* The way to each change of a tree that is being put in place: one name at a time, and through no
 * symbolic link. */
#pragma once

#include <limits.h>

#include "services/cache/action/tree.h"

enum progress {
    UNTOUCHED,
    CREATED,   /* in its place, which was free */
    STAGED,    /* the temporary name has the new file */
    DISPLACED, /* it has the old one */
    REPLACED,  /* the old one is gone */
};

/* AUTO(placing) releases one. */
struct placing {
    const struct tree *tree;
    int content_fd;
    bool is_undo;
    uint8_t *progress;        /* of each change */
    char directory[PATH_MAX]; /* the latest to be opened */
    int directory_fd;
};

void placing_cleanup(struct placing *placing);

/* A change, with its directory open. */
struct place {
    const struct change *change;
    uint8_t *progress;
    int dir_fd;
    const char *name;
    char temporary[48];
};

void place_name_temporary(size_t index, char *ret, size_t size);
int find_place(struct placing *placing, size_t index, struct place *ret);

typedef int place_visitor(struct placing *placing, const struct place *place);

/* Stops at the first failure. */
int visit_places(struct placing *placing, place_visitor *visit, bool is_backwards);

static inline bool is_removal(const struct change *change) {
    return change->kind == CHANGE_REMOVAL || change->kind == CHANGE_DIRECTORY_REMOVAL;
}
