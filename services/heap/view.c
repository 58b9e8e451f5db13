#include "services/heap/view.h"

enum {
    /* Of a message, beside its texts. */
    FRAME_BYTES = 24,
    STACK_BYTES = 256,
};

void view_cleanup(struct view *view) {
    profile_cleanup(&view->profile);
}

static bool is_named(const HEAP(View) * wanted, const HEAP(Process) * process) {
    /* A program may be run by another name than its file has, as `cc` is. */
    char word[NAME_MAX + 1] = "";
    size_t length = strcspn(process->command, " ");
    const char *slash = memrchr(process->command, '/', length);
    const char *start = slash ? slash + 1 : process->command;
    snprintf(word, sizeof(word), "%.*s", (int)(process->command + length - start), start);
    return (!wanted->pid || wanted->pid == process->pid) &&
           (!*wanted->command_id || strcmp(wanted->command_id, process->command_id) == 0) &&
           (!*wanted->program || strcmp(wanted->program, path_basename(process->program)) == 0 ||
            strcmp(wanted->program, word) == 0);
}

static int compare_peaks(const void *left, const void *right) {
    const HEAP(Process) *a = *(HEAP(Process) *const *)left, *b = *(HEAP(Process) *const *)right;
    return COMPARE(sum_of(b->peak_bytes, b->mapped_peak_bytes),
                   sum_of(a->peak_bytes, a->mapped_peak_bytes))
               ?: strcmp(a->id, b->id);
}

int view_open(struct rpc_call *call, const char *profile_id, const HEAP(View) * wanted,
              struct view *ret, struct error *err) {
    ret->call = call;
    ret->wanted = wanted ? *wanted : (HEAP(View))HEAP_INIT(VIEW);
    wanted = &ret->wanted;
    if ((unsigned)wanted->measure > MEASURE_COUNT)
        return error_set(err, -EINVAL, "there is no measure %d", wanted->measure);
    ret->measure = wanted->measure ? (enum measure)(wanted->measure - 1) : MEASURE_RETAINED;
    struct profile *profile = &ret->profile;
    int r = profiles_open(profiles_of(call), profile_id, true, profile, err);
    if (r < 0)
        return r;
    size_t count = 0;
    bool has_named = !wanted->pid && !*wanted->program && !*wanted->command_id;
    VECTOR_EACH (process, &profile->processes) {
        if (!is_named(wanted, *process))
            continue;
        has_named = true;
        if (!wanted->only_running || (*process)->state == HEAP_ENUM(STATE, RUNNING))
            profile->processes.items[count++] = *process;
    }
    profile->processes.count = count;
    vector_sort(&profile->processes, compare_peaks);
    /* In a live one, it may be yet to come. */
    if (!has_named && !profile->summary->is_live)
        return error_set(err, -ENOENT, "profile %s has no such process", profile->id.text);
    return 0;
}

struct call_tree view_new_tree(const struct view *view, enum account account) {
    return (struct call_tree){account, view->wanted.expand_frames, .depth = view->wanted.depth};
}

int view_add_to_tree(struct view *view, struct call_tree *tree, bool names_programs, bool is_base,
                     struct error *err) {
    int r = 0;
    for (size_t i = 0; i < view->profile.processes.count && r == 0; i++) {
        HEAP(Process) *process = view->profile.processes.items[i];
        AUTO(stacks) struct stacks stacks = {0};
        r = rpc_call_check(view->call, err);
        r = r ?: profiles_load(profiles_of(view->call), &view->profile, process, &stacks, err);
        r = r
                ?: call_tree_add(tree, &stacks,
                                 names_programs ? path_basename(process->program) : NULL, is_base);
    }
    return r;
}

int view_make_frames(const struct call_tree *tree, const struct tree_stack *stack,
                     struct arena *arena, HEAP(Frame) * **ret, size_t *ret_count, size_t *bytes) {
    /* With the longest names, a whole stack would not fit a message. */
    enum {
        MAX_BYTES = 1 << 20
    };
    uint32_t path[MAX_TREE_DEPTH];
    size_t depth = call_tree_path(tree, stack, path), size = 0;
    HEAP(Frame) *frames = arena_new_array(arena, depth, sizeof(*frames));
    if (!frames || !(*ret = arena_new_array(arena, depth, sizeof(void *))))
        return -ENOMEM;
    for (*ret_count = 0; *ret_count < depth && size < MAX_BYTES; ++*ret_count) {
        const struct tree_frame *named = &tree->frames.items[path[*ret_count]];
        HEAP(Frame) *frame = (*ret)[*ret_count] = &frames[*ret_count];
        *frame = (HEAP(Frame))HEAP_INIT(FRAME);
        frame->function = (char *)call_tree_text(tree, named->function);
        frame->module = (char *)call_tree_text(tree, named->module);
        frame->file = (char *)call_tree_text(tree, named->file);
        frame->line = named->line;
        frame->is_inlined = named->is_inlined != 0;
        size += FRAME_BYTES + strlen(frame->function) + strlen(frame->module) + strlen(frame->file);
    }
    *bytes += size + STACK_BYTES;
    return 0;
}

HEAP(Stack) * view_make_stack(const struct call_tree *tree, const struct tree_stack *stack,
                              uint64_t sample_bytes, struct arena *arena, size_t *bytes) {
    HEAP(Stack) *row = arena_new_array(arena, 1, sizeof(*row));
    uint64_t *lifetimes = arena_new_array(arena, LIFETIME_COUNT, sizeof(*lifetimes));
    if (!row || !lifetimes)
        return NULL;
    *row = (HEAP(Stack))HEAP_INIT(STACK);
    const struct amount *amounts = stack->figures.amounts;
    row->allocated_bytes = amounts[MEASURE_ALLOCATED].bytes;
    row->retained_bytes = amounts[MEASURE_RETAINED].bytes;
    row->peak_bytes = amounts[MEASURE_PEAK].bytes;
    row->allocated_count = whole_count(amounts[MEASURE_ALLOCATED].count);
    row->retained_count = whole_count(amounts[MEASURE_RETAINED].count);
    row->peak_count = whole_count(amounts[MEASURE_PEAK].count);
    if (tree->account != ACCOUNT_REFUSED) {
        row->freed_bytes = row->allocated_bytes - row->retained_bytes;
        row->freed_count = row->allocated_count - row->retained_count;
    }
    uint64_t mean = tree->account == ACCOUNT_HEAP ? sample_bytes : 1;
    row->allocated_error_bytes = sampling_error(amounts[MEASURE_ALLOCATED].variance, mean);
    row->retained_error_bytes = sampling_error(amounts[MEASURE_RETAINED].variance, mean);
    row->peak_error_bytes = sampling_error(amounts[MEASURE_PEAK].variance, mean);
    for (row->lifetime_counts = lifetimes; row->n_lifetime_counts < LIFETIME_COUNT;
         row->n_lifetime_counts++)
        lifetimes[row->n_lifetime_counts] =
            whole_count(stack->figures.lifetimes[row->n_lifetime_counts]);
    return view_make_frames(tree, stack, arena, &row->frames, &row->n_frames, bytes) < 0 ? NULL
                                                                                         : row;
}
