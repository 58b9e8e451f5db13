#include "services/cache/tools/c/epoch.h"

#include <elf.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "services/cache/tools/file_formats.h"
#include "services/cache/tools/variables.h"

/* The first of the front end's arguments, among which the driver passes the epoch on. */
#define FRONT_END_FLAG "-cc1"

enum {
    MAX_SEARCHED_BYTES = 64 << 20,
};

/* The observer makes TZ an input when a compiler turns the epoch into a date. */
static bool has_told_time(const struct input_set *set) {
    for (uint32_t i = 0; i < set->variable_count; i++)
        if (strcmp(set->variables[i].name, "TZ") == 0)
            return true;
    return false;
}

/* CodeView, the debug information of Windows, records them unasked. It is never in ELF. */
static bool may_hold_arguments(const struct finished_run *run, const struct output *output) {
    char head[SELFMAG];
    AUTO(fd) int fd = run->open_output(run->context, output);
    if (fd >= 0 && fd_read_at(fd, 0, head, sizeof(head)) >= 0 && memcmp(head, ELFMAG, SELFMAG) == 0)
        return false;
    AUTO(buffer) struct buffer bytes = {0};
    return fd < 0 || fd_read_all(fd, MAX_SEARCHED_BYTES, &bytes) < 0 ||
           span_contains(buffer_span(&bytes), FRONT_END_FLAG);
}

bool epoch_is_unused(const char *name, const struct input_set *set,
                     const struct finished_run *run) {
    if (strcmp(name, EPOCH_VARIABLE) != 0 || has_told_time(set) || !run->has_blind_flags ||
        tool_set_has(set->tools, TOOL_RUSTC) || tool_set_has(set->tools, TOOL_CC1))
        return false;
    for (size_t i = 0; i < run->result->output_count; i++) {
        const struct output *output = &run->result->outputs[i];
        if (run->output_kinds[i] == OUTPUT_KIND_AST ||
            (output_has_artifact(output) && may_hold_arguments(run, output)))
            return false;
    }
    /* -v shows them, and so does assembly on stdout. */
    return !span_contains(run->streams[0], FRONT_END_FLAG) &&
           !span_contains(run->streams[1], FRONT_END_FLAG);
}
