/* libFuzzer targets for all that kiln-heap reads and does not trust: fuzzer --target=NAME.
 *
 * The stored formats are taken without their compression, which a fuzzer could not get past. */
#include "libs/testing/fuzz_main.h"
#include "services/heap/queries/export.h"
#include "services/heap/storage/archive.h"

static int discard(void *context, struct span piece) {
    return 0;
}

static void query(const struct stacks *stacks) {
    for (int account = 0; account < ACCOUNT_COUNT; account++) {
        AUTO(call_tree)
        struct call_tree tree = {account, .expands_frames = account == ACCOUNT_HEAP};
        struct export export = {&tree, (enum measure)account, "", "", .sink = discard};
        if (call_tree_add(&tree, stacks, "root", false) < 0)
            abort();
        call_tree_sort(&tree, export.measure);
        VECTOR_EACH (stack, &tree.stacks)
            sampling_error(stack->figures.amounts[MEASURE_PEAK].variance,
                           stack->figures.lifetimes[0]);
        if (export_folded(&export) < 0 || export_flame_graph(&export) < 0 ||
            export_pprof(&export) < 0)
            abort();
    }
}

/* Whatever a ledger holds, what is stored of it must open. */
static void fuzz_ledger(struct span input) {
    AUTO(arena) struct arena arena = {0};
    AUTO(stacks) struct stacks stacks = {0};
    AUTO(stacks) struct stacks copy = {0};
    AUTO(buffer) struct buffer object = {0};
    HEAP(Process) process;
    if (process_read_header(input, false, &arena, &process, NULL) == -EBADFD)
        return;
    if (process_read_stacks(input, NULL, &arena, &process, &stacks) < 0 ||
        stacks_encode(&stacks, &object) < 0 ||
        stacks_decode(buffer_span(&object), &copy, NULL) < 0 ||
        process.retained_bytes > process.allocated_bytes)
        abort();
    query(&copy);
}

static void fuzz_stacks(struct span input) {
    AUTO(buffer) struct buffer object = {0};
    AUTO(stacks) struct stacks stacks = {0};
    if (object_pack(input, &object) == 0 && stacks_decode(buffer_span(&object), &stacks, NULL) == 0)
        query(&stacks);
}

static void fuzz_processes(struct span input) {
    AUTO(buffer) struct buffer object = {0};
    AUTO(buffer) struct buffer archive = {0};
    AUTO(profile) struct profile profile = {0};
    object_pack(input, &object);
    buffer_sink(&archive, span_of_text(ARCHIVE_MAGIC));
    buffer_put_sized(&archive, buffer_span(&object));
    archive_check(buffer_span(&archive), &profile, NULL);
    if (profile.summary && profile_sum_up(&profile) < 0)
        abort();
}

const struct fuzz_target fuzz_targets[] = {
    {"ledger", .run = fuzz_ledger},
    {"stacks", .run = fuzz_stacks},
    {"processes", .run = fuzz_processes},
    {0},
};
