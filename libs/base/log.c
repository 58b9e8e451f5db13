#include "libs/base/log.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/utf8.h"

static struct {
    const char *program;
    enum log_level lowest;
    enum log_format format;
} settings = {"kiln", LOG_LEVEL_INFO, LOG_FORMAT_TEXT};

void log_configure(const char *program, enum log_level lowest, enum log_format format) {
    settings.program = program;
    settings.lowest = lowest;
    settings.format = format;
}

static void format_now(char *text, size_t size) {
    struct timespec now = timespec_from_ns(clock_read_ns(CLOCK_REALTIME));
    struct tm fields;
    size_t length = strftime(text, size, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &fields));
    snprintf(text + length, size - length, ".%03dZ", (int)(now.tv_nsec / NS_PER_MS));
}

void log_write(enum log_level level, const char *format, ...) {
    static const char *const level_names[] = {"debug", "info", "warning", "error"};
    if (level < settings.lowest)
        return;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    char time[48];
    format_now(time, sizeof(time));

    if (settings.format == LOG_FORMAT_TEXT) {
        /* A peer's text must not forge a line, or steer a terminal. */
        for (char *c = message; *c; c++)
            if ((unsigned char)*c < ' ')
                *c = ' ';
        fprintf(stderr, "%s %s %s: %s\n", time, level_names[level], settings.program, message);
        return;
    }
    utf8_repair(message);
    json_auto_t *event = json_pack("{ssssssss}", "time", time, "level", level_names[level],
                                   "program", settings.program, "message", message);
    AUTO(memory) char *line = json_dumps(event, JSON_COMPACT);
    if (line)
        fprintf(stderr, "%s\n", line);
}
