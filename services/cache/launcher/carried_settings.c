#include "services/cache/launcher/carried_settings.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/blobstore/aws_variables.h"
#include "services/cache/launcher/added_settings.h"

void carried_settings_list(struct buffer *out) {
    /* PATH is for a profile's credential_process. */
    static const char *const names[] = {AWS_VARIABLES, "PATH"};
    if (!text_after(getenv("KILN_REMOTE") ?: "", "s3://"))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *value = getenv(names[i]);
        if (!value)
            continue;
        buffer_printf(out, AWS_CARRIED_PREFIX "%s=%s", names[i], value);
        buffer_append(out, "", 1);
    }
}

void carried_settings_add(void) {
    AUTO(buffer) struct buffer entries = {0};
    carried_settings_list(&entries);
    if (entries.failed)
        return;
    for (const char *entry = NULL; (entry = strings_next(buffer_span(&entries), entry));)
        added_settings_add(entry);
}
