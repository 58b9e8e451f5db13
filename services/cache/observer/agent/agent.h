/* Agents are small libraries that the observer preloads into a tool. This is their protocol.
 *
 * They exist for speed. g++ makes over 10,000 readlink calls and 2,400 opens in one compile, and a
 * stop costs 20 to 100 microseconds. An agent notes such calls in a journal, which saves nine stops
 * in ten. A call that it declines or never sees still stops, so it cannot hide one.
 *
 * An agent calls the observer with prctl(AGENT_OPTION, CALL, ARGUMENT, IS_GUESTS), at which the
 * filter stops the thread. No kernel knows that option, so the call has no other effect. */
#pragma once

#include <stdint.h>

#include "services/cache/action/stamp.h"

enum {
    AGENT_OPTION = 0x4b494c41,
    /* In the upper half of a call's first argument, where the kernel ignores it. The filter
     * lets such a call through. */
    AGENT_TAG = 0x4b494c41,
    JOURNAL_BYTES = 64 * 1024,
};

enum agent_call {
    AGENT_KEEPS_JOURNAL,   /* argument: the journal, in which the calling thread notes its calls */
    AGENT_JOURNAL_IS_FULL, /* the observer empties it at every stop of that thread */
    AGENT_HAS_STARTED,     /* and reports variables from now on. Argument: a greeting */
    AGENT_READS_VARIABLE,  /* argument: its name */
    AGENT_TELLS_TIME,      /* as a date */
    AGENT_NEXT_IS_GUESTS,  /* the thread's next observed call is a macro's, not the tool's */
    AGENT_NEXT_IS_HOSTS,   /* it is the tool's own getcwd, fchmod or mkdir, and no macro's */
    AGENT_GUEST_HAS_PATH,  /* of a root: see watch.h */
};

struct greeting {
    uint64_t journal;          /* as for AGENT_KEEPS_JOURNAL, which saves that stop; or 0 */
    uint64_t takes_huge_pages; /* the observer's answer: see huge_pages.h */
};

enum note_kind {
    NOTE_OPEN, /* for reading */
    NOTE_REALPATH,
    NOTE_STAT,
    NOTE_READ,     /* of a file that it has opened; has only a stamp */
    NOTE_VARIABLE, /* has its name for a path */
    NOTE_STREAM,   /* an open for stdio, whose reads no agent sees */
    NOTE_LOOK,     /* stat or access */
};

/* A call that the observer did not see. In the journal, two strings follow each note: the path,
 * and what realpath made of it (else an empty one). */
struct note {
    struct stamp stamp; /* of what the path led to; zero if it was absent */
    uint32_t kind;
    uint32_t text_size;
};

struct journal {
    int64_t thread_id; /* its thread; the observer sets it to 0 when that exits */
    uint64_t size;
    char bytes[JOURNAL_BYTES];
};
