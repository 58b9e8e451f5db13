/* For the tools whose plugins the observer judges by their files (observer/libraries.h). */
#include "services/cache/observer/agent/call.h"

bool guest_announce(const void *caller) {
    return false;
}

void host_announce(const void *caller) {}
