#include "cli/feedback.h"

#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "libs/client/names.h"

#define TERMINAL_INTERVAL_NS (NS_PER_SECOND / 10)
#define LOG_INTERVAL_NS (10 * NS_PER_SECOND)

static int64_t shown_ns;
static bool is_terminal;
static bool is_drawn;

static void show_progress(const char *verb, const char *subject, uint64_t done, uint64_t total) {
    int64_t now_ns = clock_monotonic_ns();
    if (shown_ns == 0) {
        is_terminal = isatty(STDERR_FILENO);
        shown_ns = is_terminal ? now_ns - TERMINAL_INTERVAL_NS : now_ns;
    }
    if (now_ns - shown_ns < (is_terminal ? TERMINAL_INTERVAL_NS : LOG_INTERVAL_NS))
        return;
    shown_ns = now_ns;
    struct quantity amount = done ? quantity_of_bytes(done) : (struct quantity){"..."};
    if (total > 0)
        snprintf(amount.text, sizeof(amount.text), "%.0f%%", 100.0 * (double)done / (double)total);
    fprintf(stderr, "%skiln: %.20s%s%.40s %s%s", is_terminal ? "\r" : "", verb, *subject ? " " : "",
            subject, amount.text, is_terminal ? "\033[K" : "\n");
    is_drawn = is_terminal;
}

static void clear_progress(void) {
    if (MOVE_LEAVING(is_drawn, false))
        fputs("\r\033[K", stderr);
}

static void print_notice(const char *text) {
    fprintf(stderr, "kiln: %s\n", text);
}

static void print_warning(const char *text) {
    fputs("kiln: warning: ", stderr);
    print_name(text, stderr);
    fputc('\n', stderr);
}

const struct feedback stderr_feedback = {
    .notice = print_notice,
    .warning = print_warning,
    .progress = show_progress,
    .progress_end = clear_progress,
};
