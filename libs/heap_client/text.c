#include "libs/heap_client/text.h"

#include <inttypes.h>

#include "libs/base/text.h"
#include "libs/client/names.h"

#define BYTES(bytes) quantity_of_bytes(bytes).text

static uint64_t stack_bytes(const HEAP(Stack) * stack, HEAP(Measure) measure) {
    return measure == HEAP_ENUM(MEASURE, ALLOCATED) ? stack->allocated_bytes
           : measure == HEAP_ENUM(MEASURE, PEAK)    ? stack->peak_bytes
                                                    : stack->retained_bytes;
}

struct estimate estimate_of(uint64_t bytes, uint64_t error_bytes) {
    struct estimate estimate;
    snprintf(estimate.text, sizeof(estimate.text), "%s%s%s", BYTES(bytes), error_bytes ? " ± " : "",
             error_bytes ? BYTES(error_bytes) : "");
    return estimate;
}

void print_profile(const HEAP(Profile) * profile, FILE *out) {
    fputs("Profile ", out);
    print_name(profile->id, out);
    fprintf(out, "%s: ", profile->is_live ? ", live" : "");
    print_short_name(profile->command, out);
    fprintf(out, "\n%" PRIu32 " process%s in %s", profile->process_count,
            profile->process_count == 1 ? "" : "es", quantity_of_ns(profile->duration_ns).text);
    if (profile->killed_count > 0)
        fprintf(out, "; %" PRIu32 " killed", profile->killed_count);
    if (profile->unseen_count > 0)
        fprintf(out, "; %" PRIu32 " not seen into:", profile->unseen_count);
    for (size_t i = 0; i < profile->n_unseen_programs; i++) {
        fputs(i ? ", " : " ", out);
        print_name(profile->unseen_programs[i], out);
    }
    fputs(".\n", out);
}

void print_frames(HEAP(Frame) *const *frames, size_t count, FILE *out) {
    for (size_t i = 0; i < count; i++) {
        fputs("      ", out);
        print_short_name(frames[i]->function, out);
        if (*frames[i]->file) {
            fputs(" at ", out);
            print_name(frames[i]->file, out);
            fprintf(out, ":%" PRIu32, frames[i]->line);
        }
        fputs(frames[i]->is_inlined ? " (inlined)\n" : "\n", out);
    }
}

static void print_lifetimes(const HEAP(Stack) * stack, FILE *out) {
    static const char *const bounds[] = {"10 µs",  "100 µs", "1 ms", "10 ms",
                                         "100 ms", "1 s",    "10 s", "100 s"};
    uint64_t total = 0, sum = 0;
    for (size_t i = 0; i < stack->n_lifetime_counts; i++)
        total += stack->lifetime_counts[i];
    size_t bucket = 0;
    while (total > 0 && bucket < ARRAY_SIZE(bounds) &&
           (sum += stack->lifetime_counts[bucket]) <= total / 2)
        bucket++;
    if (total > 0)
        fprintf(out, "; %" PRIu64 " freed, most %s %s", total,
                bucket < ARRAY_SIZE(bounds) ? "within" : "after",
                bounds[bucket < ARRAY_SIZE(bounds) ? bucket : bucket - 1]);
}

static void print_stack(const HEAP(Stack) * stack, HEAP(Measure) measure, const char *unit,
                        FILE *out) {
    bool is_allocated = measure == HEAP_ENUM(MEASURE, ALLOCATED),
         is_peak = measure == HEAP_ENUM(MEASURE, PEAK);
    uint64_t count = is_allocated ? stack->allocated_count
                     : is_peak    ? stack->peak_count
                                  : stack->retained_count;
    uint64_t error = is_allocated ? stack->allocated_error_bytes
                     : is_peak    ? stack->peak_error_bytes
                                  : stack->retained_error_bytes;
    if (stack_bytes(stack, measure) == 0)
        return;
    fprintf(out, "  %s %s in %" PRIu64 " %s%s",
            estimate_of(stack_bytes(stack, measure), error).text,
            is_allocated ? "allocated"
            : is_peak    ? "at the peak"
                         : "retained",
            count, unit, count == 1 ? "" : "s");
    print_lifetimes(stack, out);
    fputc('\n', out);
    print_frames(stack->frames, stack->n_frames, out);
}

void print_refusals(const HEAP(Process) * process, FILE *out) {
    for (size_t i = 0; i < process->n_refused_stacks; i++) {
        const HEAP(Stack) *stack = process->refused_stacks[i];
        fprintf(out, "  %s refused in %" PRIu64 " allocation%s over the limit\n",
                BYTES(stack->allocated_bytes), stack->allocated_count,
                stack->allocated_count == 1 ? "" : "s");
        print_frames(stack->frames, stack->n_frames, out);
    }
}

static void print_heading(const HEAP(Process) * process, FILE *out) {
    static const char *const states[] = {
        [HEAP_ENUM(STATE, RUNNING)] = "running for",
        [HEAP_ENUM(STATE, EXITED)] = "exited after",
        [HEAP_ENUM(STATE, EXECUTED)] = "ran another program after",
        [HEAP_ENUM(STATE, KILLED)] = "killed, with its last sample after",
        [HEAP_ENUM(STATE, DETACHED)] = "watched for",
        [HEAP_ENUM(STATE, ENDED)] = "ended after",
    };
    fprintf(out, "\nProcess %" PRIu32, process->pid);
    if ((size_t)process->state < ARRAY_SIZE(states) && states[process->state])
        fprintf(out, ", %s %s", states[process->state], quantity_of_ns(process->duration_ns).text);
    fputs(": ", out);
    print_short_name(process->command, out);
    fputc('\n', out);
    for (size_t i = 0; i < process->n_warnings; i++) {
        fputs("  Warning: ", out);
        print_name(process->warnings[i], out);
        fputs(".\n", out);
    }
    bool is_seen = process->coverage == HEAP_ENUM(COVERAGE, FULL);
    if (process->allocated_count > 0)
        fprintf(out,
                "  %s: %s at the peak, after %s; %s retained; %s allocated in %" PRIu64
                " blocks.\n",
                is_seen ? "Heap" : "The part that is seen",
                estimate_of(process->peak_bytes, process->peak_error_bytes).text,
                quantity_of_ns(process->peak_ns).text,
                estimate_of(process->retained_bytes, process->retained_error_bytes).text,
                estimate_of(process->allocated_bytes, process->allocated_error_bytes).text,
                process->allocated_count);
    else if (is_seen && process->allocated_error_bytes > 0)
        fprintf(out, "  Heap: no sample, so it allocated less than %s.\n",
                BYTES(process->allocated_error_bytes));
    else if (is_seen)
        fputs("  Heap: it allocated nothing.\n", out);
    if (process->mapped_allocated_bytes > 0)
        fprintf(out, "  Anonymous mappings: %s at their peak; %s retained; %s mapped in all.\n",
                BYTES(process->mapped_peak_bytes), BYTES(process->mapped_retained_bytes),
                BYTES(process->mapped_allocated_bytes));
}

void print_process(const HEAP(Process) * process, HEAP(Measure) measure, FILE *out) {
    if (!process->is_continuation)
        print_heading(process, out);
    for (size_t i = 0; i < process->n_stacks; i++)
        print_stack(process->stacks[i], measure, "block", out);
    if (!process->is_continuation && process->n_stacks > 0 &&
        stack_bytes(process->stacks[0], measure) == 0)
        fputs("  No sample was retained; see --by peak and --by allocated.\n", out);
    for (size_t i = 0; i < process->n_mapped_stacks; i++)
        print_stack(process->mapped_stacks[i], measure, "mapping", out);
    print_refusals(process, out);
}

int print_top_page(void *context, const void *page, struct error *err) {
    struct top_printer *printer = context;
    const HEAP(TopResponse) *response = page;
    if (response->profile) {
        print_profile(response->profile, printer->out);
        printer->process_count = response->profile->process_count;
    }
    for (size_t i = 0; i < response->n_processes; i++) {
        print_process(response->processes[i], printer->measure, printer->out);
        printer->shown_count += !response->processes[i]->is_continuation;
    }
    return 0;
}
