/* Notes which variables a tool asks for. */
#include <limits.h>

#include "services/cache/observer/agent/call.h"
#include "services/cache/observer/agent/journal.h"
#include "services/cache/tools/unlock.h"

EXPORT char *getenv(const char *name) {
    struct journal *journal = strlen(name) < PATH_MAX ? journal_enter() : NULL;
    if (journal) {
        journal_add(journal, NOTE_VARIABLE, name, NULL, "");
        journal_leave(journal);
    } else {
        call_observer(AGENT_READS_VARIABLE, name, false);
    }
    return find_variable(name);
}

/* The observer preloads nothing into a setuid program. */
EXPORT char *secure_getenv(const char *name) {
    return getenv(name);
}
