#include "services/cache/action/reason.h"

#include <string.h>

static const struct {
    const char *name;
    const char *description;
} reasons[REASON_COUNT] = {{"none", "cached"},
#define X(id, name, description) {name, description},
                           REASONS(X)
#undef X
};

const char *reason_name(enum reason reason) {
    return reasons[reason].name;
}

const char *reason_description(enum reason reason) {
    return reasons[reason].description;
}

enum reason reason_named(const char *name) {
    for (int reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        if (strcmp(name, reasons[reason].name) == 0)
            return reason;
    return REASON_NONE;
}
