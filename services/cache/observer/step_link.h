/* How a launcher that runs inside a step talks to that step's observer.
 *
 * It makes a prctl that no kernel knows, and at which the step's filter stops it. So it needs no
 * descriptor and no variable, either of which the step could see or take away.
 *
 * The step's observer passes over all that a launcher does by itself. Instead it is told:
 *
 *     RUN_BEGINS
 *     WILL_CHANGE ...   before each path that a delivery or an observed tool changes
 *     HAS_WRITTEN ...   while it can still answer for a step's file, so that no time is unwatched
 *     ACCOUNT           what the entry or the run depends on; or GIVE_UP if that is not known
 *     RUN_ENDS
 *
 * A process has only one tracer. So the tool of a miss LEAVEs the step's observer just before its
 * own takes it. A tool that runs uncached stays, and is observed as a part of the step. */
#pragma once

#include "libs/base/buffer.h"

enum {
    STEP_LINK_OPTION = 0x4b535445,
};

/* Each with its body, in the encodings of buffer.h. */
enum step_message_kind {
    /* The answer is the program that the step meant to start or "", KILN_DIR, the launcher's
     * `outer_steps` (protocol.h), and then the other settings as NAME=VALUE. */
    STEP_GREETING,
    STEP_SEARCHED,       /* the value of PATH, and then sized names that each end in NUL */
    STEP_USES_INPUT,     /* the launcher has looked at its standard input */
    STEP_EXAMINE_STREAM, /* a descriptor; the answer, if it stands for a file, is a real_stream */
    STEP_RUN_BEGINS,
    STEP_WILL_CHANGE, /* a path, absolute and without symbolic links */
    STEP_HAS_WRITTEN, /* the same */
    STEP_ACCOUNT,     /* the umask, an input set and a result */
    STEP_GIVE_UP,     /* a reason and its culprit */
    STEP_RUN_ENDS,
    STEP_LEAVE,
};

/* In the launcher's memory. The call's arguments are the option and the address of this. */
struct step_message {
    uint64_t kind;
    struct span body;
    void *answer;
    uint64_t answer_size; /* the room, and afterwards what was written; 0 if it did not fit */
    uint64_t was_heard;
};

/* Returns false if no step's observer answers. Else gives the answer. */
bool step_link_open(struct buffer *ret);
bool step_link_is_open(void);

/* These do nothing unless the link is open. A body that has failed makes the step give up. */
void step_link_tell(enum step_message_kind kind);
void step_link_send(enum step_message_kind kind, const struct buffer *body);
void step_link_will_change(const char *path);
void step_link_has_written(const char *path);
/* Leaves `answer` as it is if there is none. */
void step_link_ask(enum step_message_kind kind, uint64_t number, void *answer, size_t size);
