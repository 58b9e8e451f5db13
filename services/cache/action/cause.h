/* Why a command ran, rather than being a hit. The names are part of the contract. */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/action/reason.h"

/* A cause's text is the words before its subject, the subject, and the words after it. */
#define CAUSES(X)                                                                               \
    X(FIRST_SEEN, "first_seen", "first seen", "")                                               \
    X(FILE_CHANGED, "file_changed", "", " changed")                                             \
    X(FILE_TOUCHED, "file_touched", "", " has another time or owner, which this command reads") \
    X(FILE_APPEARED, "file_appeared", "", " appeared")                                          \
    X(FILE_REMOVED, "file_removed", "", " was removed")                                         \
    X(COMPILER_CHANGED, "compiler_changed", "the compiler changed: ", "")                       \
    X(FLAG_DIFFERS, "flag_differs", "a flag differs: ", "")                                     \
    X(VARIABLE_DIFFERS, "variable_differs", "the variable ", " differs")                        \
    X(SETTING_DIFFERS, "setting_differs", "the ", " differs")                                   \
    X(OTHER_CHECKOUT, "other_checkout", "another checkout has it, but ", "")                    \
    X(OTHER_MACHINE, "other_machine", "the shared store has it, but ", "")                      \
    X(IMPORTED, "imported", "an imported archive has it, but ", "")                             \
    X(REMOTE_FAR, "remote_far", "first seen here, and quicker to run than to ask for", "")      \
    X(REMOTE_AWAY, "remote_away", "first seen here, and the shared store was away", "")         \
    X(EVICTED, "evicted", "evicted", "")                                                        \
    X(DAMAGED, "damaged", "its stored files were damaged", "")                                  \
    X(OUTPUT_BLOCKED, "output_blocked", "something unusual is in an output's place", "")        \
    X(RECOMPUTED, "recomputed", "KILN_RECOMPUTE is set", "")                                    \
    X(AUDITED, "audited", "audited, and the stored result was right", "")                       \
    X(AUDIT_STALE, "audit_stale_entry", "the audit found a stale entry: ", "")                  \
    X(AUDIT_UNSTABLE, "audit_not_deterministic",                                                \
      "the audit found that it is not deterministic: ", "")                                     \
    X(AUDIT_DIFFERS, "audit_differs",                                                           \
      "the audit found a difference, and could not run it twice: ", "")                         \
    X(UNCACHEABLE, "uncacheable", "uncacheable: ", "")

enum cause_kind {
#define X(id, name, before, after) CAUSE_##id,
    CAUSES(X)
#undef X
    CAUSE_COUNT,
};

/* Zero is a command that is seen for the first time. */
struct cause {
    enum cause_kind kind;
    enum reason reason; /* of CAUSE_UNCACHEABLE */
    char subject[1024]; /* a path, a flag or a name; masked, and cut short if too long */
};

void cause_set(struct cause *cause, enum cause_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* `culprit` may be NULL. */
struct cause cause_of_reason(enum reason reason, const char *culprit);

const char *cause_name(enum cause_kind kind);
/* Appends a sentence for people. */
void cause_describe(const struct cause *cause, struct buffer *out);

/* By name, so that the lists can grow. */
void cause_encode(const struct cause *cause, struct buffer *out);
void cause_decode(struct cursor *in, struct cause *ret);
