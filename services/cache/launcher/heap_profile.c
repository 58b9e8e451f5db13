#include "services/cache/launcher/heap_profile.h"

#include <inttypes.h>

#include "libs/base/cleanup.h"
#include "libs/base/flags.h"
#include "libs/base/text.h"
#include "libs/heap_ledger/session.h"
#include "libs/preload/list.h"

bool heap_profile_has_limit(void) {
    uint64_t limit = 0;
    return getenv(HEAP_SESSION_VARIABLE) &&
           flags_parse_size(getenv(HEAP_LIMIT_VARIABLE) ?: "", &limit) == 0 && limit > 0;
}

void heap_profile_take(struct heap_profile *profile) {
    /* What the process inherited stays where it is. */
    const char *session = getenv(HEAP_SESSION_VARIABLE);
    const char *library = session ? getenv(HEAP_LIBRARY_VARIABLE) : NULL;
    if (!library || *session != '/')
        return;
    *profile = (struct heap_profile){session, .library = library};
    char *preload = getenv("LD_PRELOAD");
    if (preload && !preload_list_remove(preload - strlen(PRELOAD_PREFIX), library))
        unsetenv("LD_PRELOAD");
    char **kept = environ;
    for (char **entry = environ; *entry; entry++) {
        if (!text_after(*entry, HEAP_VARIABLE_PREFIX))
            *kept++ = *entry;
        else if (!text_after(*entry, HEAP_COMMAND_VARIABLE "="))
            buffer_append(&profile->variables, *entry, strlen(*entry) + 1);
    }
    *kept = NULL;
}

void heap_profile_name_command(struct heap_profile *profile, uint64_t command_id) {
    if (!profile->session || !command_id)
        return;
    profile->command_id = command_id;
    buffer_printf(&profile->variables, HEAP_COMMAND_VARIABLE "=%" PRIx64 "%c", command_id, '\0');
}

void heap_profile_give_back(const struct heap_profile *profile, const char *path,
                            char *const *argv) {
    if (!profile->session || profile->variables.failed || access(profile->library, R_OK) < 0)
        return;
    enum image_kind kind = image_kind_of(path);
    heap_profile_note_unseen(profile, kind, getpid(), path, argv);
    for (const char *entry = NULL; (entry = strings_next(buffer_span(&profile->variables), entry));)
        putenv((char *)entry);
    const char *others = getenv("LD_PRELOAD") ?: "";
    AUTO(buffer) struct buffer list = {0};
    buffer_printf(&list, "%s%s%s", profile->library, *others ? ":" : "", others);
    if (image_bears_library(kind) && !list.failed)
        setenv("LD_PRELOAD", (const char *)list.data, true);
}
