#include "libs/base/text_file.h"

#include <ctype.h>
#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

enum {
    MAX_FILE_BYTES = 4 << 20,
};

int text_file_read(const char *path, char **ret, struct error *err) {
    AUTO(buffer) struct buffer file = {0};
    int r = file_read(AT_FDCWD, path, MAX_FILE_BYTES, &file);
    buffer_append(&file, "", 1);
    if (r < 0 || file.failed)
        return error_wrap(err, r < 0 ? r : -ENOMEM, "read %s", path);
    const char *from = (const char *)file.data;
    if (strlen(from) != file.size - 1)
        return error_set(err, -EINVAL, "%s is not text in ASCII or UTF-8", path);
    char *to = (char *)file.data;
    for (from = text_after(from, "\xef\xbb\xbf") ?: from; *from; from++)
        if (from[0] != '\r' || from[1] != '\n')
            *to++ = (char)(*from == '\r' ? '\n' : *from);
    *to = '\0';
    *ret = (char *)MOVE(file.data);
    return 0;
}

char *text_trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}
