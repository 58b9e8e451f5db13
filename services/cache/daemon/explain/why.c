#define HASH_NONFATAL_OOM 1

#include "services/cache/daemon/explain/why.h"

#include <uthash.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"

enum {
    MAX_ROWS = 1000,
};

struct rank {
    Kiln__Cache__V1__CauseTotal total;
    Kiln__Cache__V1__Cause cause;
    UT_hash_handle hh; /* by the cause's text */
};

struct inquiry {
    struct rpc_call *call;
    const Kiln__Cache__V1__WhyRequest *request;
    struct rank *ranks;
    uint64_t count;
    uint64_t skipped_count; /* of the oldest, which are left out of `rows` */
    Kiln__Cache__V1__Miss **rows;
    bool failed;
};

static char *copy_text(struct inquiry *inquiry, const char *text) {
    char *copy = rpc_call_allocate(inquiry->call, strlen(text) + 1, 1);
    inquiry->failed |= !copy;
    if (copy)
        utf8_repair(memcpy(copy, text, strlen(text) + 1));
    return copy;
}

static bool is_asked_for(const Kiln__Cache__V1__WhyRequest *request, const char *path) {
    for (size_t i = 0; *path && i < request->n_paths; i++) {
        const char *wanted = request->paths[i];
        if (*wanted && text_ends_with(path, wanted) &&
            (*wanted == '/'
                 ? strcmp(path, wanted) == 0
                 : strlen(path) > strlen(wanted) && path[strlen(path) - strlen(wanted) - 1] == '/'))
            return true;
    }
    return false;
}

static bool is_selected(const struct inquiry *inquiry, const struct logged_miss *logged) {
    bool is = inquiry->request->n_paths == 0 || is_asked_for(inquiry->request, logged->miss.source);
    for (size_t i = 0; i < logged->output_count; i++)
        is |= is_asked_for(inquiry->request, logged->outputs[i]);
    return is;
}

static struct rank *rank_of(struct inquiry *inquiry, const struct cause *cause) {
    AUTO(buffer) struct buffer text = {0};
    cause_describe(cause, &text);
    if (text.failed)
        return NULL;
    utf8_repair((char *)text.data);
    struct rank *rank;
    HASH_FIND(hh, inquiry->ranks, text.data, text.size, rank);
    if (rank || !(rank = rpc_call_allocate(inquiry->call, 1, sizeof(*rank))))
        return rank;
    kiln__cache__v1__cause_total__init(&rank->total);
    kiln__cache__v1__cause__init(&rank->cause);
    rank->total.cause = &rank->cause;
    rank->cause.kind = (char *)cause_name(cause->kind);
    rank->cause.reason = cause->reason ? (char *)reason_name(cause->reason) : "";
    rank->cause.subject = copy_text(inquiry, cause->subject);
    rank->cause.text = copy_text(inquiry, (const char *)text.data);
    if (inquiry->failed)
        return NULL;
    HASH_ADD_KEYPTR(hh, inquiry->ranks, rank->cause.text, text.size, rank);
    return rank;
}

static int count_miss(void *context, const struct logged_miss *logged) {
    struct inquiry *inquiry = context;
    inquiry->count += is_selected(inquiry, logged);
    return 0;
}

static void add_row(struct inquiry *inquiry, const struct logged_miss *logged, struct rank *rank,
                    Kiln__Cache__V1__Miss **ret) {
    Kiln__Cache__V1__Miss *row = *ret = rpc_call_allocate(inquiry->call, 1, sizeof(*row));
    char **outputs = rpc_call_allocate(inquiry->call, logged->output_count + 1, sizeof(char *));
    inquiry->failed |= !row || !outputs;
    if (inquiry->failed)
        return;
    kiln__cache__v1__miss__init(row);
    row->time_unix_ns = logged->time_ns;
    row->tool = copy_text(inquiry, logged->miss.tool);
    row->source = copy_text(inquiry, logged->miss.source);
    for (row->outputs = outputs; row->n_outputs < logged->output_count; row->n_outputs++)
        outputs[row->n_outputs] = copy_text(inquiry, logged->outputs[row->n_outputs]);
    row->cause = &rank->cause;
    row->duration_ns = logged->miss.duration_ns;
}

static int add_miss(void *context, const struct logged_miss *logged) {
    struct inquiry *inquiry = context;
    if (!is_selected(inquiry, logged))
        return 0;
    struct rank *rank = rank_of(inquiry, &logged->miss.cause);
    if (!rank)
        return -ENOMEM;
    rank->total.count++;
    rank->total.duration_ns += logged->miss.duration_ns;
    if (inquiry->count >= inquiry->skipped_count)
        add_row(inquiry, logged, rank, &inquiry->rows[inquiry->count % MAX_ROWS]);
    inquiry->count++;
    return inquiry->failed ? -ENOMEM : 0;
}

static int compare_ranks(const struct rank *a, const struct rank *b) {
    return (a->total.duration_ns < b->total.duration_ns) -
                   (a->total.duration_ns > b->total.duration_ns)
               ?: (a->total.count < b->total.count) - (a->total.count > b->total.count);
}

int why_answer(struct rpc_call *call, struct miss_log *log,
               const Kiln__Cache__V1__WhyRequest *request, Kiln__Cache__V1__WhyResponse *response) {
    Kiln__Cache__V1__Miss *rows[MAX_ROWS];
    struct inquiry inquiry = {call, request, .rows = rows};
    response->misses = rpc_call_allocate(call, MAX_ROWS, sizeof(void *));
    response->causes = rpc_call_allocate(call, MAX_ROWS, sizeof(void *));
    int r =
        response->misses && response->causes ? miss_log_visit(log, count_miss, &inquiry) : -ENOMEM;
    inquiry.skipped_count = inquiry.count > MAX_ROWS ? inquiry.count - MAX_ROWS : 0;
    inquiry.count = 0;
    if (r >= 0)
        r = miss_log_visit(log, add_miss, &inquiry);
    HASH_SORT(inquiry.ranks, compare_ranks);
    for (struct rank *rank = inquiry.ranks; rank && response->n_causes < MAX_ROWS;
         rank = rank->hh.next)
        response->causes[response->n_causes++] = &rank->total;
    HASH_CLEAR(hh, inquiry.ranks);
    response->miss_count = inquiry.count;
    for (uint64_t i = inquiry.count;
         r >= 0 && i > inquiry.skipped_count && response->n_misses < MAX_ROWS; i--)
        response->misses[response->n_misses++] = rows[(i - 1) % MAX_ROWS];
    return r;
}
