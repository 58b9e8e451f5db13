/* The entries that this job has hit or made. Safe for any thread.
 *
 * A hit only appends to a buffer in memory. Once a second the uses that are new go to USES_FILE, so
 * a daemon that is killed forgets the last second's. Where no job ever ends, as on a developer's
 * machine, the file is renamed when it has MAX_LOGGED_USES, and takes the place of the older one.
 *
 * The file is "KILNUSES" and the version 1 in 8 bytes, and then each `struct logged_use` as it lies
 * in memory. A damaged use is passed over. */
#pragma once

#include <pthread.h>

#include "libs/base/id_map.h"
#include "libs/base/vector.h"
#include "services/cache/daemon/entry_source.h"

enum {
    MAX_LOGGED_USES = 200000,
    MAX_OUTER_STEPS = 4,
};

struct logged_use {
    struct entry_use entry;
    /* Under KILN_READ_ONLY a hit on an imported entry leaves no local one. Then this is the
     * imported item's id, and the use has no identity. Else it is zero. */
    struct checksum imported_id;
    uint64_t step_id;                      /* by which it is known, if it is a step */
    uint64_t outer_steps[MAX_OUTER_STEPS]; /* the outermost first, and then zeros */
    uint64_t check;                        /* a checksum of the rest */
};

typedef VECTOR(struct logged_use) logged_uses;

struct use_log {
    int dir_fd; /* KILN_DIR */
    pthread_mutex_t mutex;
    logged_uses pending; /* under the mutex, which is never held across a system call */
    pthread_mutex_t file_mutex;
    struct id_map saved; /* the checks of what this daemon has written to the present file */
};

struct use_log use_log_of(int dir_fd);
void use_log_cleanup(struct use_log *log);

void use_log_add(struct use_log *log, const struct query *query, const struct entry_use *entry,
                 struct checksum imported_id);
/* A failure is ignored, since it costs only hits in the next job. */
void use_log_save(struct use_log *log);
/* Begins a new job. */
void use_log_clear(struct use_log *log);
/* Gives each use once, the oldest first. `ret` is empty, and needs its cleanup in any case. */
int use_log_read(struct use_log *log, logged_uses *ret);
