/* A command's part of the dependency graph: the input sets seen for it, each with its result.
 *
 * Its file is "KILNDEPS", the format's version (1), the command's key, the number of entries, the
 * entries, and an XXH3-128 of all before. An entry is its identity, its input set and its sized
 * result, in the encodings of buffer.h. */
#pragma once

#include <uthash.h>

#include "libs/base/cleanup.h"
#include "services/cache/common/input_set.h"

enum {
    MAX_ENTRIES = 16,
};

struct entry {
    struct arena arena; /* holds all that the rest points to */
    struct digest identity;
    struct input_set inputs;
    struct span result; /* encoded, as a hit sends it */
};

void entry_free(struct entry *entry);
DEFINE_AUTO(entry)
/* Gives the entry its own copy of the bytes. */
int entry_set_result(struct entry *entry, struct span result);

struct depgraph {
    struct digest key;
    size_t count;
    struct entry *entries[MAX_ENTRIES]; /* the latest to be used comes first */
    UT_hash_handle hh;                  /* for the request cache */
};

/* A file that is missing, damaged or of another version gives a graph with no entries. */
int depgraph_load(int dir_fd, const struct digest *key, struct depgraph **ret);
int depgraph_save(int dir_fd, const struct depgraph *graph);
void depgraph_free(struct depgraph *graph);
DEFINE_AUTO(depgraph)

/* Takes the entry. It replaces one with the same identity, or when full the least recently used. */
void depgraph_add(struct depgraph *graph, struct entry *entry);
void depgraph_touch(struct depgraph *graph, size_t index);

size_t depgraph_memory_bytes(const struct depgraph *graph);
