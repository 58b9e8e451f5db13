#include "libs/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int error_set(struct error *err, int code, const char *format, ...) {
    if (!err)
        return code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
    return code;
}

int error_wrap(struct error *err, int code, const char *format, ...) {
    if (!err)
        return code;
    struct error cause = *err;
    struct error context;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context.message, sizeof(context.message), format, arguments);
    va_end(arguments);
    return error_set(err, code, "%s: %s", context.message, error_text(&cause, code));
}

const char *error_text(const struct error *err, int code) {
    return err && err->message[0] ? err->message : strerror(-code);
}
