/* The way to each change of a tree that is being put in place: one name at a time, and through no
 * symbolic link. */
#pragma once

#include <limits.h>

#include "services/cache/action/tree.h"

enum progress {
    UNTOUCHED,
    CREATED,   /* in its place, which was free */
    HIDDEN,    /* the temporary name has it, and its place is free */
    STAGED,    /* the temporary name has the new file, and its place is taken */
    DISPLACED, /* it has the old one */
    REPLACED,  /* the old one is gone */
};

/* AUTO(placing) releases one. */
struct placing {
    const struct tree *tree;
    int content_fd;
    bool is_undo;
    uint8_t *progress;                 /* of each change */
    VECTOR(size_t) hidden_directories; /* the indexes of their changes */
    char directory[PATH_MAX];          /* the latest to be opened */
    bool is_directory_hidden;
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
/* Where that path is just now, in PATH_MAX bytes. Returns the index of the hidden directory that it
 * is in or is, or SIZE_MAX. */
size_t place_locate(const struct placing *placing, const char *path, char *ret);
int find_place(struct placing *placing, size_t index, struct place *ret);

typedef int place_visitor(struct placing *placing, const struct place *place);

/* Stops at the first failure. */
int visit_places(struct placing *placing, place_visitor *visit, bool is_backwards);

static inline bool is_removal(const struct change *change) {
    return change->kind == CHANGE_REMOVAL || change->kind == CHANGE_DIRECTORY_REMOVAL;
}
