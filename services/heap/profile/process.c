/* What a ledger's header says of its process. */
#include "services/heap/profile/process.h"

#include <inttypes.h>
#include <stdarg.h>

#include "libs/base/clock.h"
#include "libs/base/mask.h"
#include "libs/base/utf8.h"

enum {
    MAX_WARNINGS = 8,
    MAX_PASSING_BYTES = 4 << 20,
};

static const struct {
    HEAP(Coverage) coverage;
    const char *warning;
} coverages[COVERAGE_COUNT] = {
    [COVERAGE_FULL] = {HEAP_ENUM(COVERAGE, FULL), NULL},
    [COVERAGE_OWN_ALLOCATOR] = {HEAP_ENUM(COVERAGE, OWN_ALLOCATOR),
                                "it has its own allocator inside, so its heap is not seen; "
                                "--via ebpf sees it if it has symbols"},
    [COVERAGE_STATIC] = {HEAP_ENUM(COVERAGE, STATIC),
                         "it is a static program, so its heap is not seen; --via ebpf sees it if "
                         "it has symbols"},
    [COVERAGE_PRIVILEGED] = {HEAP_ENUM(COVERAGE, PRIVILEGED),
                             "it is setuid or setgid, and takes no preloaded library, so its heap "
                             "is not seen; --via ebpf sees it"},
    [COVERAGE_FOREIGN] = {HEAP_ENUM(COVERAGE, FOREIGN),
                          "it is for another machine or C library, so its heap is not seen"},
    [COVERAGE_SANITIZED] =
        {HEAP_ENUM(COVERAGE, SANITIZED),
         "its allocator is a sanitizer's or Valgrind's, so its heap is not seen"},
    [COVERAGE_NO_SYMBOLS] = {HEAP_ENUM(COVERAGE, NO_SYMBOLS),
                             "it has no symbol of an allocator that Kiln knows, so its heap is "
                             "not seen"},
    [COVERAGE_GO] = {HEAP_ENUM(COVERAGE, OWN_ALLOCATOR),
                     "it has Go's own allocator inside, so only what its C code allocates is seen"},
    [COVERAGE_BEHIND] = {HEAP_ENUM(COVERAGE, OWN_ALLOCATOR),
                         "another library's malloc comes before Kiln's, so its heap may not be "
                         "seen; put libkiln_heap.so first in LD_PRELOAD"},
    [COVERAGE_MISSED] =
        {HEAP_ENUM(COVERAGE, MISSED),
         "probes could not be placed in it before it ended, so its heap is not seen"},
};

static char *keep_text(struct arena *arena, const char *text, size_t max_length) {
    char *copy = arena_strndup(arena, text, strnlen(text, max_length));
    if (copy)
        utf8_repair(copy);
    return copy;
}

int process_warn(HEAP(Process) * process, struct arena *arena, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (process->n_warnings == MAX_WARNINGS)
        return 0;
    char **warnings = arena_new_array(arena, process->n_warnings + 1, sizeof(*warnings));
    if (!warnings || !(warnings[process->n_warnings] = keep_text(arena, text, sizeof(text))))
        return -ENOMEM;
    for (size_t i = 0; i < process->n_warnings; i++)
        warnings[i] = process->warnings[i];
    process->warnings = warnings;
    process->n_warnings++;
    return 0;
}

void process_set_totals(HEAP(Process) * process, const struct figures totals[ACCOUNT_COUNT]) {
    const struct amount *heap = totals[ACCOUNT_HEAP].amounts;
    const struct amount *mapped = totals[ACCOUNT_MAPPED].amounts;
    process->allocated_bytes = heap[MEASURE_ALLOCATED].bytes;
    process->retained_bytes = heap[MEASURE_RETAINED].bytes;
    process->freed_bytes = process->allocated_bytes - process->retained_bytes;
    process->peak_bytes = heap[MEASURE_PEAK].bytes;
    process->allocated_count = whole_count(heap[MEASURE_ALLOCATED].count);
    process->retained_count = whole_count(heap[MEASURE_RETAINED].count);
    process->freed_count = process->allocated_count - process->retained_count;
    uint64_t mean = process->sample_bytes;
    process->allocated_error_bytes = sampling_error(heap[MEASURE_ALLOCATED].variance, mean);
    process->retained_error_bytes = sampling_error(heap[MEASURE_RETAINED].variance, mean);
    process->peak_error_bytes = sampling_error(heap[MEASURE_PEAK].variance, mean);
    process->mapped_allocated_bytes = mapped[MEASURE_ALLOCATED].bytes;
    process->mapped_retained_bytes = mapped[MEASURE_RETAINED].bytes;
    process->mapped_peak_bytes = mapped[MEASURE_PEAK].bytes;
    process->refused_count = whole_count(totals[ACCOUNT_REFUSED].amounts[MEASURE_ALLOCATED].count);
}

bool ledger_read_header(struct span ledger, struct ledger_header *ret) {
    struct cursor in = cursor_over(ledger);
    cursor_copy(&in, ret, sizeof(*ret));
    return memcmp(ret->magic, LEDGER_MAGIC, sizeof(ret->magic)) == 0 &&
           ret->coverage < COVERAGE_COUNT && ret->ending <= ENDING_UNKNOWN;
}

static HEAP(State) state_of(const struct ledger_header *header, bool is_locked) {
    static const HEAP(State) states[] = {
        [ENDING_NONE] = HEAP_ENUM(STATE, KILLED),
        [ENDING_EXIT] = HEAP_ENUM(STATE, EXITED),
        [ENDING_EXEC] = HEAP_ENUM(STATE, EXECUTED),
        [ENDING_DETACH] = HEAP_ENUM(STATE, DETACHED),
        [ENDING_UNKNOWN] = HEAP_ENUM(STATE, UNSPECIFIED),
    };
    bool is_probed = header->flags & LEDGER_IS_PROBED;
    /* Go leaves by a system call of its own. */
    if (!is_locked && header->coverage == COVERAGE_GO && header->ending == ENDING_NONE)
        return HEAP_ENUM(STATE, ENDED);
    return is_locked                                    ? HEAP_ENUM(STATE, RUNNING)
           : is_probed && header->ending == ENDING_NONE ? HEAP_ENUM(STATE, DETACHED)
           : is_probed && header->ending == ENDING_EXIT ? HEAP_ENUM(STATE, ENDED)
                                                        : states[header->ending];
}

static int add_warnings(const struct ledger_header *header, struct arena *arena,
                        HEAP(Process) * process) {
    const char *const warnings[] = {
        coverages[header->coverage].warning,
        header->flags & LEDGER_HAS_NO_ROOM
            ? "there was no room for its ledger: the disk was full, or `ulimit` forbade it"
            : NULL,
        header->flags & LEDGER_IS_FULL
            ? "its ledger or the disk filled up, so later stacks are merged as [no stack]; see "
              "--max-ledger-size"
            : NULL,
        header->flags & LEDGER_IS_CUT_OFF ? "the disk filled up, and nothing after that is seen"
                                          : NULL,
        header->flags & LEDGER_LOST_STACKS
            ? "samples came faster than they could be read, so some are under [no stack]; raise "
              "--sample-bytes or --buffer-size"
            : NULL,
        header->flags & LEDGER_MISSES_FUNCTIONS
            ? "it also calls its allocator's own functions, such as mallocx: what those allocate "
              "is missing, and what they free counts as retained; --via ebpf sees them"
            : NULL,
        header->flags & LEDGER_IS_CONFINED ? "it put itself under a seccomp filter, and nothing "
                                             "after that is seen; --via ebpf sees it"
                                           : NULL,
        header->flags & LEDGER_LACKS_UNWINDER
            ? "libunwind could not be loaded, so its stacks are unreliable; install libunwind8"
            : NULL,
    };
    int r = 0;
    for (size_t i = 0; i < ARRAY_SIZE(warnings) && r == 0; i++)
        r = warnings[i] ? process_warn(process, arena, "%s", warnings[i]) : 0;
    if (r == 0 && header->lost_count > 0)
        r = process_warn(
            process, arena, "%" PRIu64 " events were lost, so its figures are not whole%s",
            header->lost_count,
            header->flags & LEDGER_IS_PROBED ? "; raise --sample-bytes or --buffer-size" : "");
    if (r == 0 && header->late_ns > 0)
        r = process_warn(process, arena, "what it allocated in its first %s is not seen",
                         quantity_of_ns(header->late_ns).text);
    if (r == 0 && header->unseen_child_count > 0)
        r = process_warn(process, arena,
                         "%" PRIu32
                         " of the programs that it ran are not seen: they could not read "
                         "the library or write to KILN_DIR, or were under its seccomp filter",
                         header->unseen_child_count);
    return r;
}

int process_read_header(struct span ledger, bool is_locked, struct arena *arena,
                        HEAP(Process) * ret, struct error *err) {
    struct ledger_header header;
    *ret = (HEAP(Process))HEAP_INIT(PROCESS);
    if (!ledger_read_header(ledger, &header)) {
        size_t last = sizeof(header.magic) - 1;
        if (memcmp(header.magic, LEDGER_MAGIC, last) == 0 &&
            header.magic[last] > LEDGER_MAGIC[last])
            return error_set(err, -EBADFD,
                             "it has the format %d, which takes a later version of Kiln",
                             header.magic[last]);
        ret->coverage = HEAP_ENUM(COVERAGE, LOST);
        ret->state = is_locked ? HEAP_ENUM(STATE, RUNNING) : HEAP_ENUM(STATE, UNSPECIFIED);
        return process_warn(
            ret, arena, "its ledger is damaged: the program overwrote it, or the disk was full");
    }
    char command_id[17] = "";
    snprintf(command_id, header.command_id ? sizeof(command_id) : 1, "%" PRIx64, header.command_id);
    if (!(ret->command = keep_text(arena, header.command, sizeof(header.command))) ||
        !(ret->program = keep_text(arena, header.program, sizeof(header.program))) ||
        !(ret->command_id = arena_strdup(arena, command_id)))
        return -ENOMEM;
    mask_in_place(NULL, NULL, ret->command);
    ret->pid = header.process_id;
    ret->parent_pid = header.parent_id;
    ret->start_unix_ns = header.start_unix_ns < 0 ? 0 : header.start_unix_ns;
    int64_t age_ns = clock_read_ns(CLOCK_REALTIME) - ret->start_unix_ns;
    ret->duration_ns = is_locked && age_ns > 0 ? (uint64_t)age_ns : sum_of(header.latest_ns, 0);
    ret->state = state_of(&header, is_locked);
    ret->coverage = header.flags & LEDGER_HAS_NO_ROOM ? HEAP_ENUM(COVERAGE, LOST)
                                                      : coverages[header.coverage].coverage;
    ret->unseen_child_count = header.unseen_child_count;
    ret->sample_bytes = header.sample_bytes;
    ret->peak_ns = header.accounts[ACCOUNT_HEAP].peak_ns;
    struct figures totals[ACCOUNT_COUNT];
    for (size_t i = 0; i < ACCOUNT_COUNT; i++)
        totals[i] =
            figures_of_tally(&header.accounts[i].total, header.accounts[i].total.peak_epoch);
    process_set_totals(ret, totals);
    return add_warnings(&header, arena, ret);
}

bool process_is_intermediate(const HEAP(Process) * process) {
    return process->state == HEAP_ENUM(STATE, EXECUTED) && process->refused_count == 0 &&
           process->coverage == HEAP_ENUM(COVERAGE, FULL) && process->unseen_child_count == 0 &&
           process->peak_bytes + process->mapped_peak_bytes < MAX_PASSING_BYTES;
}
