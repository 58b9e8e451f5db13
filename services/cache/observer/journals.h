/* The observer's side of the agents' journals (agent.h). */
#pragma once

#include "services/cache/observer/agent/agent.h"
#include "services/cache/observer/recorder.h"

enum {
    MAX_JOURNALS = 64,
};

/* Zero is none. */
struct journals {
    struct {
        pid_t thread_id;
        uint64_t address;
    } open[MAX_JOURNALS];
    struct journal taken;
};

/* Returns false if there are too many. */
bool journals_open(struct journals *journals, pid_t thread_id, uint64_t address);
/* Before the thread exits: lets another have its journal. */
void journals_release(const struct journals *journals, pid_t thread_id);
/* Returns whether the thread had one. */
bool journals_close(struct journals *journals, pid_t thread_id);

/* Empties the journal of a stopped thread, if it has one, into `taken`. */
int journals_take(struct journals *journals, pid_t thread_id);
/* Tells the recorder of the notes in `taken`. `base` is the thread's directory, as for a
 * named_path. */
void journals_replay(struct journals *journals, const char *base, struct recorder *recorder);
