/* Why a run cannot be cached. */
#include "services/cache/observer/recorder_parts.h"

void recorder_refuse(struct recorder *recorder, enum reason reason) {
    recorder->is_unaccounted |= reason != REASON_NONE && reason != REASON_TIME &&
                                reason != REASON_SELF_PROFILE && reason != REASON_UNSUPPORTED_TOOL;
    if (!recorder->reason)
        recorder->reason = reason;
}

bool recorder_is_refused(const struct recorder *recorder) {
    return recorder->reason;
}

struct expectation recorder_refuse_for(struct recorder *recorder, enum reason reason,
                                       const char *path) {
    if (!recorder->reason)
        recorder->culprit = arena_strdup(&recorder->tree.arena, path);
    recorder_refuse(recorder, reason);
    return NO_EXPECTATION;
}

const char *recorder_culprit(const struct recorder *recorder) {
    return recorder->culprit ?: "";
}
