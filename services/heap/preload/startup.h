/* How the library starts, and the settings that it then has. */
#pragma once

#include "libs/heap_ledger/session.h"
#include "services/heap/include/kiln/heap.h"
#include "services/heap/preload/thread.h"

enum phase {
    PHASE_EARLY,
    PHASE_BUSY, /* one thread is starting it */
    PHASE_OFF,
    PHASE_ON,
};

extern struct startup {
    _Atomic enum phase phase;
    bool is_hidden;
    volatile bool is_inert;    /* it counts nothing any more */
    volatile bool is_confined; /* nor does it make a system call */
    const char *library;       /* as the loader was given it */
    char program[PATH_MAX];
    char session[PATH_MAX];
    struct heap_sampling sampling;
    uint64_t command_id;
} startup HIDDEN;

void startup_try(const void *caller);

/* Other libraries' constructors allocate before this one's has run. */
static inline void startup_try_early(const void *caller) {
    if (startup.phase == PHASE_EARLY)
        startup_try(caller);
}

/* As kiln_heap_start and kiln_heap_configure. */
int startup_start(const struct kiln_heap_options *options);
int startup_configure(const struct kiln_heap_options *options);

/* For a ledger of the calling process. */
void startup_describe(struct ledger_header *header);
/* For one whose session has ended: makes another. Returns its locked descriptor. */
int startup_replace_session(void);

/* A line on standard error. It uses neither malloc nor stdio's locks, and keeps errno. */
void startup_log(const char *format, ...) __attribute__((format(printf, 1, 2)));
