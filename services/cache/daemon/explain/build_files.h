/* Tells a build's log which files its commands read and wrote. Safe for any thread. */
#pragma once

#include <pthread.h>

#include "libs/build_log/files.h"
#include "services/cache/action/protocol.h"
#include "services/cache/daemon/store/counters.h"

enum {
    /* A build beyond these only repeats some paths in its log. */
    MAX_KNOWN_BUILDS = 8,
};

/* Set `mutex`, and leave the rest zero. */
struct build_files {
    pthread_mutex_t mutex;
    uint64_t use_count;
    struct known_build {
        struct checksum directory;
        uint64_t last_use;
        struct path_table paths;
    } builds[MAX_KNOWN_BUILDS];
};
void build_files_cleanup(struct build_files *files);

/* Appends the inputs that may be a project's own, each ending in NUL, if the query is a build's. */
void build_files_list(const struct query *query, const struct input_set *set, struct buffer *out);

/* A failure costs the build's report some detail, and nothing else. */
void build_files_add(struct build_files *files, const struct query *query, struct span inputs,
                     const struct result *result, const struct tally *tally);
