/* A program's log: one line for each event, on stderr, from any thread. */
#pragma once

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};
#define LOG_LEVEL_NAMES "debug|info|warning|error"

enum log_format {
    LOG_FORMAT_TEXT, /* TIME LEVEL PROGRAM: MESSAGE */
    LOG_FORMAT_JSON, /* {"time", "level", "program", "message"} */
};
#define LOG_FORMAT_NAMES "text|json"

/* Call it before starting threads. Keeps `program`. */
void log_configure(const char *program, enum log_level lowest, enum log_format format);

void log_write(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
