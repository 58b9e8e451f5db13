#include "libs/client/feedback.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "libs/base/error.h"

void feedback_notice(const struct feedback *feedback, const char *format, ...) {
    char text[PATH_MAX + sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    feedback->notice(text);
}
