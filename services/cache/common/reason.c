#include "services/cache/common/reason.h"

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
