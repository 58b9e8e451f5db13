#include "services/cache/launcher/added_settings.h"

#include <limits.h>
#include <stdlib.h>

#include "libs/base/text.h"

static struct buffer names;

void added_settings_add(const char *entry) {
    char name[PATH_MAX];
    size_t length = strcspn(entry, "=");
    if (!entry[length] || path_format(name, "%.*s", (int)length, entry) < 0 || getenv(name))
        return;
    buffer_append(&names, name, length + 1);
    if (!names.failed)
        setenv(name, entry + length + 1, true);
}

struct span added_settings_names(void) {
    return buffer_span(&names);
}
