#include "services/cache/action/cause.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "libs/base/mask.h"

static const struct {
    const char *name;
    const char *before;
    const char *after;
} causes[] = {
#define X(id, name, before, after) {name, before, after},
    CAUSES(X)
#undef X
};

void cause_set(struct cause *cause, enum cause_kind kind, const char *format, ...) {
    cause->kind = kind;
    cause->reason = REASON_NONE;
    va_list arguments;
    va_start(arguments, format);
    char subject[sizeof(cause->subject)];
    vsnprintf(subject, sizeof(subject), format, arguments);
    va_end(arguments);
    mask_text(NULL, subject, cause->subject, sizeof(cause->subject));
}

struct cause cause_of_reason(enum reason reason, const char *culprit) {
    struct cause cause;
    cause_set(&cause, CAUSE_UNCACHEABLE, "%s", culprit ?: "");
    cause.reason = reason;
    return cause;
}

const char *cause_name(enum cause_kind kind) {
    return causes[kind].name;
}

void cause_describe(const struct cause *cause, struct buffer *out) {
    buffer_printf(out, "%s", causes[cause->kind].before);
    if (cause->kind != CAUSE_UNCACHEABLE)
        buffer_printf(out, "%s%s", cause->subject, causes[cause->kind].after);
    else if (cause->subject[0])
        buffer_printf(out, "%s (%s)", reason_description(cause->reason), cause->subject);
    else
        buffer_printf(out, "%s", reason_description(cause->reason));
}

void cause_encode(const struct cause *cause, struct buffer *out) {
    buffer_put_string(out, cause_name(cause->kind));
    buffer_put_string(out, cause->reason ? reason_name(cause->reason) : "");
    buffer_put_string(out, cause->subject);
}

void cause_decode(struct cursor *in, struct cause *ret) {
    const char *name = cursor_string(in);
    enum reason reason = reason_named(cursor_string(in));
    int kind = CAUSE_COUNT - 1;
    while (kind > 0 && strcmp(name, causes[kind].name) != 0)
        kind--;
    cause_set(ret, kind, "%s", cursor_string(in));
    ret->reason = reason;
}
