/* unlock.h by itself, for a rustc that gets no agent from the observer. */
#include "services/cache/tools/unlock.h"

__attribute__((visibility("default"))) char *getenv(const char *name) {
    return unlock_takes(name) ? "1" : find_variable(name);
}
