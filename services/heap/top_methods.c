/* Top and Watch. */
#include "libs/base/clock.h"
#include "libs/rpc/pager.h"
#include "services/heap/view.h"

enum {
    PAGE_BYTES = 1 << 20,
    DEFAULT_INTERVAL_MS = 1000,
    MIN_INTERVAL_MS = 10,
    MAX_WATCHED_PROCESSES = 64,
};

/* A process's stacks, in order. AUTO(ranking) releases one. */
struct ranking {
    struct call_tree trees[ACCOUNT_COUNT];
    size_t next[ACCOUNT_COUNT]; /* the first that has not been taken */
    size_t limit;
};

static void ranking_cleanup(struct ranking *ranking) {
    for (size_t i = 0; i < ACCOUNT_COUNT; i++)
        call_tree_cleanup(&ranking->trees[i]);
}

static int rank(const struct view *view, const struct stacks *stacks, uint32_t limit,
                struct ranking *ret) {
    int r = 0;
    ret->limit = limit ?: SIZE_MAX;
    for (int account = 0; account < ACCOUNT_COUNT && r == 0; account++) {
        ret->trees[account] = view_new_tree(view, account);
        r = call_tree_add(&ret->trees[account], stacks, NULL, false);
        call_tree_sort(&ret->trees[account], view->measure);
    }
    return r;
}

/* Gives the process the next stacks, until `*bytes` has reached a page. Returns whether more are
 * left.
 */
static int take_stacks(struct ranking *ranking, uint64_t sample_bytes, struct arena *arena,
                       HEAP(Process) * row, size_t *bytes) {
    HEAP(Stack) * **lists[] = {&row->stacks, &row->mapped_stacks, &row->refused_stacks};
    size_t *counts[] = {&row->n_stacks, &row->n_mapped_stacks, &row->n_refused_stacks};
    for (size_t account = 0; account < ACCOUNT_COUNT; account++) {
        const struct call_tree *tree = &ranking->trees[account];
        size_t end = tree->stacks.count < ranking->limit ? tree->stacks.count : ranking->limit;
        size_t *next = &ranking->next[account];
        size_t room = end - *next < PAGE_BYTES / 256 ? end - *next : PAGE_BYTES / 256;
        if (!(*lists[account] = arena_new_array(arena, room + 1, sizeof(void *))))
            return -ENOMEM;
        for (; *next < end; ++*next) {
            if (*bytes >= PAGE_BYTES || *counts[account] == room)
                return 1;
            HEAP(Stack) *stack =
                view_make_stack(tree, &tree->stacks.items[*next], sample_bytes, arena, bytes);
            if (!stack)
                return -ENOMEM;
            (*lists[account])[(*counts[account])++] = stack;
        }
    }
    return 0;
}

/* --- Top. */

static int add_timeline(const struct stacks *stacks, struct arena *arena, HEAP(Process) * row) {
    HEAP(Point) *points = arena_new_array(arena, stacks->timeline.count + 1, sizeof(*points));
    if (!points ||
        !(row->timeline = arena_new_array(arena, stacks->timeline.count + 1, sizeof(void *))))
        return -ENOMEM;
    VECTOR_EACH (point, &stacks->timeline) {
        *points = (HEAP(Point))HEAP_INIT(POINT);
        points->time_ns = point->time_ns;
        points->retained_bytes = point->bytes[ACCOUNT_HEAP];
        points->mapped_bytes = point->bytes[ACCOUNT_MAPPED];
        row->timeline[row->n_timeline++] = points++;
    }
    return 0;
}

static int send_process(struct view *view, HEAP(Process) * process, uint32_t limit,
                        struct pager *pager) {
    AUTO(stacks) struct stacks stacks = {0};
    AUTO(ranking) struct ranking ranking = {0};
    int r = profiles_load(profiles_of(view->call), &view->profile, process, &stacks, pager->err);
    if (r < 0 || stacks.stacks.count == 0)
        return r ?: pager_add(pager, &process->base);
    HEAP(Process) row = *process;
    r = rank(view, &stacks, limit, &ranking) ?: add_timeline(&stacks, &view->profile.arena, &row);
    for (int has_more = 1; r == 0 && has_more > 0;) {
        AUTO(arena) struct arena arena = {0};
        has_more = take_stacks(&ranking, process->sample_bytes, &arena, &row, &(size_t){0});
        r = has_more < 0 ? has_more : pager_add(pager, &row.base) ?: pager_flush(pager);
        row = (HEAP(Process))HEAP_INIT(PROCESS);
        row.id = process->id;
        row.is_continuation = true;
    }
    return r;
}

int handle_top(struct rpc_call *call, const HEAP(TopRequest) * request, struct error *err) {
    AUTO(view) struct view view = {0};
    HEAP(TopResponse) response = HEAP_INIT(TOP_RESPONSE);
    AUTO(pager) struct pager pager = {call, &response.base, .err = err};
    int r = view_open(call, request->profile_id, request->view, &view, err);
    response.profile = view.profile.summary;
    for (size_t i = 0;
         r == 0 && i < view.profile.processes.count && i < (request->process_limit ?: SIZE_MAX);
         i++) {
        HEAP(Process) *process = view.profile.processes.items[i];
        r = request->only_totals ? pager_add(&pager, &process->base)
                                 : send_process(&view, process, request->limit, &pager);
    }
    return r ?: pager_flush(&pager);
}

/* --- Watch. */

struct snapshot {
    struct view view;
    HEAP(Process) rows[MAX_WATCHED_PROCESSES];
    struct ranking rankings[MAX_WATCHED_PROCESSES];
};

static void snapshot_cleanup(struct snapshot *snapshot) {
    view_cleanup(&snapshot->view);
    for (size_t i = 0; i < MAX_WATCHED_PROCESSES; i++)
        ranking_cleanup(&snapshot->rankings[i]);
}

/* Returns whether the profile is live. `id` may be "latest" at first. */
static int send_snapshot(struct rpc_call *call, const HEAP(WatchRequest) * request,
                         struct time_id *id, struct error *err) {
    AUTO(snapshot) struct snapshot snapshot = {0};
    struct profile *profile = &snapshot.view.profile;
    int r = view_open(call, *id->text ? id->text : request->profile_id, request->view,
                      &snapshot.view, err);
    if (r < 0)
        return r;
    *id = profile->id;
    HEAP(Process) * rows[MAX_WATCHED_PROCESSES];
    HEAP(WatchResponse) response = HEAP_INIT(WATCH_RESPONSE);
    response.unix_ns = clock_read_ns(CLOCK_REALTIME);
    response.profile = profile->summary;
    response.processes = rows;
    size_t bytes = 0;
    for (size_t i = 0;
         i < profile->processes.count && response.n_processes < ARRAY_SIZE(rows) && r >= 0; i++) {
        HEAP(Process) *process = profile->processes.items[i];
        if (process->state != HEAP_ENUM(STATE, RUNNING) && profile->summary->is_live)
            continue;
        size_t place = response.n_processes++;
        AUTO(stacks) struct stacks stacks = {0};
        if (request->limit > 0 && bytes < PAGE_BYTES)
            r = profiles_load(profiles_of(call), profile, process, &stacks, err)
                    ?: rank(&snapshot.view, &stacks, request->limit, &snapshot.rankings[place]);
        *(rows[place] = &snapshot.rows[place]) = *process;
        r = r < 0 ? r
                  : take_stacks(&snapshot.rankings[place], process->sample_bytes, &profile->arena,
                                rows[place], &bytes);
    }
    return r < 0 ? r : rpc_call_send(call, &response.base, err) ?: profile->summary->is_live;
}

int handle_watch(struct rpc_call *call, const HEAP(WatchRequest) * request, struct error *err) {
    uint32_t interval_ms = request->interval_ms ?: DEFAULT_INTERVAL_MS;
    if (interval_ms < MIN_INTERVAL_MS)
        return error_set(err, -EINVAL, "the interval is at least %d ms", MIN_INTERVAL_MS);
    struct time_id id = {""};
    int r;
    while ((r = send_snapshot(call, request, &id, err)) > 0 &&
           (r = rpc_call_wait(call, interval_ms, err)) == 0)
        continue;
    return r;
}
