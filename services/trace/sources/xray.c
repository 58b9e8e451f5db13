#include "services/trace/sources/xray.h"

#include <inttypes.h>
#include <stdio.h>

#include "libs/base/text.h"

enum {
    HEADER_BYTES = 32,
    /* From LLVM 20 on, the bits above name a shared library. */
    OWN_ID_BITS = 24,
    DEFAULT_THRESHOLD_NS = 5000,
};

bool xray_recognizes(struct span head, enum xray_type type, unsigned max_version) {
    struct cursor in = cursor_over(head);
    uint64_t version = cursor_fixed(&in, 2);
    return cursor_fixed(&in, 2) == type && !in.failed && version >= 1 && version <= max_version;
}

static bool is_instrumented(const struct draft_binary *binary) {
    return binary->is_given && binary->message.instrumented_function_count > 0;
}

static size_t count_instrumented(const struct draft *draft) {
    size_t count = 0;
    VECTOR_EACH (binary, &draft->binaries)
        count += is_instrumented(*binary);
    return count;
}

/* XRay names a log BASE + PROGRAM + "." + six random characters. */
static size_t name_match_length(const char *log, const char *binary) {
    for (const char *at = log; *binary && (at = strstr(at, binary)); at++)
        if (at[strlen(binary)] == '.' && (at == log || strchr(".-_", at[-1])))
            return strlen(binary);
    return 0;
}

/* The only one; else the one that the log is named for; else the nth for the nth log. */
static int choose_binary(struct xray_log *log) {
    struct sources *all = log->source->all;
    struct draft *draft = all->draft;
    size_t count = count_instrumented(draft);
    size_t place = count == 1 ? 0 : all->xray_log_count;
    all->xray_log_count++;
    size_t best_length = 0;
    uint32_t named = ID_NONE;
    for (uint32_t i = 0; i < draft->binaries.count; i++) {
        const struct draft_binary *binary = draft->binaries.items[i];
        if (count == 0 && binary->is_given)
            return error_set(draft->err, -EINVAL,
                             "%s has no xray_instr_map, so it did not write this log",
                             binary->message.name);
        if (!is_instrumented(binary))
            continue;
        size_t length = name_match_length(draft_source(draft)->name, binary->message.name);
        named = length > best_length ? i : length == best_length ? ID_NONE : named;
        best_length = length > best_length ? length : best_length;
        log->binary = place-- == 0 ? i : log->binary;
    }
    all->has_paired_by_order |= named == ID_NONE && count > 1;
    log->binary = named != ID_NONE ? named : log->binary;
    if (best_length == 0 && log->binary != ID_NONE &&
        text_after(draft_source(draft)->name, "xray-log."))
        draft_warn_of_source(draft,
                             "is named for another program than %s; if that did not write "
                             "it, all names are wrong",
                             draft->binaries.items[log->binary]->message.name);
    if (log->binary != ID_NONE)
        draft->binaries.items[log->binary]->is_used = true;
    else if (count == 0)
        draft_warn_of_source(draft, "without --binary, its functions are only numbers");
    return log->binary == ID_NONE && count > 0 ? xray_check_pairing(all) : 0;
}

static void take_binary(struct xray_log *log, uint32_t binary) {
    struct draft *draft = log->source->draft;
    if ((log->binary = binary) != ID_NONE)
        draft->binaries.items[binary]->is_used = true;
    else
        draft_warn_of_source(draft, "the program that wrote it was not found, or has changed since "
                                    "it ran, so its functions are only numbers");
}

int xray_check_pairing(const struct sources *sources) {
    if (!sources->has_paired_by_order ||
        sources->xray_log_count == count_instrumented(sources->draft))
        return 0;
    return error_set(sources->draft->err, -EINVAL,
                     "it is not clear which binary wrote which XRay log: keep the names that XRay "
                     "gave the logs, or name a binary for each, in their order");
}

int xray_log_open(struct source *source, struct xray_log *ret) {
    *ret = (struct xray_log){source, .binary = ID_NONE};
    struct cursor in = input_take(source->input, HEADER_BYTES);
    ret->version = (uint16_t)cursor_fixed(&in, 2);
    cursor_take(&in, 6);
    ret->ticks_per_second = cursor_fixed(&in, 8);
    ret->buffer_bytes = cursor_fixed(&in, 8);
    if (in.failed)
        return source_damaged(source, input_peek(source->input, HEADER_BYTES).size,
                              "the file ends within an XRay header");
    if (ret->ticks_per_second == 0)
        return source_damaged(source, 8, "an XRay header gives a clock of 0 ticks a second");
    if (!source->hints.is_paired)
        return choose_binary(ret);
    take_binary(ret, source->hints.binary);
    return 0;
}

void xray_log_cleanup(struct xray_log *log) {
    if (log->binary != ID_NONE)
        log->source->draft->binaries.items[log->binary]->message.record_count += log->event_count;
    vector_cleanup(&log->functions);
}

int64_t xray_log_add_function(struct xray_log *log, uint32_t id, uint64_t offset) {
    struct draft *draft = log->source->draft;
    const struct draft_binary *binary =
        log->binary == ID_NONE ? NULL : draft->binaries.items[log->binary];
    uint32_t own_id = id % (1 << OWN_ID_BITS);
    if (own_id == 0 || (id != own_id && log->version < 3))
        return source_damaged(log->source, offset, "a record has the function id %" PRIu32, id);
    char name[64];
    if (id != own_id) {
        snprintf(name, sizeof(name), "[library %" PRIu32 "] #%" PRIu32, id >> OWN_ID_BITS, own_id);
        size_t count = draft->run.functions.count;
        int64_t function = draft_function_named(draft, ID_NONE, span_of_text(name));
        if (draft->run.functions.count > count && !log->has_libraries)
            draft_warn_of_source(draft,
                                 "at byte %" PRIu64 ": it is damaged, or has functions of shared "
                                 "libraries, which are only numbers",
                                 offset);
        log->has_libraries = true;
        return function;
    }
    if (binary && id > binary->message.instrumented_function_count)
        return source_damaged(log->source, offset,
                              "a record has the function id %" PRIu32 ", but %s has only %" PRIu32
                              " functions, so it is not the binary that wrote this log",
                              id, binary->message.name,
                              binary->message.instrumented_function_count);
    snprintf(name, sizeof(name), "#%" PRIu32, id);
    int64_t function = binary
                           ? draft_function_at(draft, log->binary,
                                               symbol_index_xray_address(binary->index, id), true)
                           : draft_function_named(draft, ID_NONE, span_of_text(name));
    if (function >= 0 && vector_extend(&log->functions, (size_t)id + 1) == 0)
        log->functions.items[id] = (uint32_t)function + 1;
    return function;
}

/* The filter lets a short call through only where it straddles two buffers or two processors. */
void xray_warn_of_short_calls(struct draft *draft) {
    uint64_t call_count = 0;
    uint64_t short_count = 0;
    VECTOR_EACH (totals, &draft->run.profiles.items->totals) {
        call_count += totals->calls;
        short_count += totals->p50_ns < DEFAULT_THRESHOLD_NS
                           ? (totals->calls + 1) / 2
                           : totals->min_ns < DEFAULT_THRESHOLD_NS;
    }
    if (short_count * 100 < call_count)
        draft_warn(draft,
                   "hardly a call is shorter than 5 us, and by default XRay drops those; set "
                   "func_duration_threshold_us=0, or use `kiln trace record`");
}
