#define HASH_NONFATAL_OOM 1

#include "services/cache/daemon/explain/why.h"

#include <uthash.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"

enum {
    MAX_ROWS = 1000,
};

struct cause_group {
    Kiln__Cache__V1__CauseTotal total;
    Kiln__Cache__V1__Cause cause;
    UT_hash_handle hh; /* by the cause's text */
};

struct answer {
    struct rpc_call *call;
    const Kiln__Cache__V1__WhyRequest *request;
    struct cause_group *groups;
    uint64_t count;
    uint64_t skipped_count; /* of the oldest, which are left out of `rows` */
    Kiln__Cache__V1__Miss **rows;
    bool failed;
};

static char *copy_text(struct answer *answer, const char *text) {
    char *copy = rpc_call_allocate(answer->call, strlen(text) + 1, 1);
    answer->failed |= !copy;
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

static bool has_kind(const Kiln__Cache__V1__WhyRequest *request, const struct cause *cause) {
    for (size_t i = 0; i < request->n_kinds; i++)
        if (strcmp(request->kinds[i], cause_name(cause->kind)) == 0)
            return true;
    return request->n_kinds == 0;
}

static bool is_selected(const struct answer *answer, const struct logged_miss *logged) {
    if (logged->time_ns < answer->request->since_unix_ns ||
        !has_kind(answer->request, &logged->miss.cause))
        return false;
    bool is = answer->request->n_paths == 0 || is_asked_for(answer->request, logged->miss.source);
    for (size_t i = 0; i < logged->output_count; i++)
        is |= is_asked_for(answer->request, logged->outputs[i]);
    return is;
}

static struct cause_group *group_of(struct answer *answer, const struct cause *cause) {
    AUTO(buffer) struct buffer text = {0};
    cause_describe(cause, &text);
    if (text.failed)
        return NULL;
    utf8_repair((char *)text.data);
    struct cause_group *group;
    HASH_FIND(hh, answer->groups, text.data, text.size, group);
    if (group)
        return group;
    group = rpc_call_allocate(answer->call, 1, sizeof(*group));
    if (!group)
        return NULL;
    kiln__cache__v1__cause_total__init(&group->total);
    kiln__cache__v1__cause__init(&group->cause);
    group->total.cause = &group->cause;
    group->cause.kind = (char *)cause_name(cause->kind);
    group->cause.reason = cause->reason ? (char *)reason_name(cause->reason) : "";
    group->cause.subject = copy_text(answer, cause->subject);
    group->cause.text = copy_text(answer, (const char *)text.data);
    if (answer->failed)
        return NULL;
    HASH_ADD_KEYPTR(hh, answer->groups, group->cause.text, text.size, group);
    return group;
}

static int count_miss(void *context, const struct logged_miss *logged) {
    struct answer *answer = context;
    answer->count += is_selected(answer, logged);
    return 0;
}

static void add_row(struct answer *answer, const struct logged_miss *logged,
                    struct cause_group *group, Kiln__Cache__V1__Miss **ret) {
    Kiln__Cache__V1__Miss *row = *ret = rpc_call_allocate(answer->call, 1, sizeof(*row));
    char **outputs = rpc_call_allocate(answer->call, logged->output_count + 1, sizeof(char *));
    answer->failed |= !row || !outputs;
    if (answer->failed)
        return;
    kiln__cache__v1__miss__init(row);
    row->time_unix_ns = logged->time_ns;
    row->tool = copy_text(answer, logged->miss.tool);
    row->source = copy_text(answer, logged->miss.source);
    for (row->outputs = outputs; row->n_outputs < logged->output_count; row->n_outputs++)
        outputs[row->n_outputs] = copy_text(answer, logged->outputs[row->n_outputs]);
    row->cause = &group->cause;
    row->duration_ns = logged->miss.duration_ns;
}

static int add_miss(void *context, const struct logged_miss *logged) {
    struct answer *answer = context;
    if (!is_selected(answer, logged))
        return 0;
    struct cause_group *group = group_of(answer, &logged->miss.cause);
    if (!group)
        return -ENOMEM;
    group->total.count++;
    group->total.duration_ns += logged->miss.duration_ns;
    if (answer->count >= answer->skipped_count)
        add_row(answer, logged, group, &answer->rows[answer->count % MAX_ROWS]);
    answer->count++;
    return answer->failed ? -ENOMEM : 0;
}

static int compare_groups(const struct cause_group *a, const struct cause_group *b) {
    if (a->total.duration_ns != b->total.duration_ns)
        return a->total.duration_ns < b->total.duration_ns ? 1 : -1;
    return (a->total.count < b->total.count) - (a->total.count > b->total.count);
}

int why_answer(struct rpc_call *call, struct miss_log *log,
               const Kiln__Cache__V1__WhyRequest *request, Kiln__Cache__V1__WhyResponse *response) {
    Kiln__Cache__V1__Miss *rows[MAX_ROWS];
    struct answer answer = {call, request, .rows = rows};
    response->misses = rpc_call_allocate(call, MAX_ROWS, sizeof(void *));
    response->causes = rpc_call_allocate(call, MAX_ROWS, sizeof(void *));
    if (!response->misses || !response->causes)
        return -ENOMEM;
    int r = miss_log_visit(log, count_miss, &answer);
    if (r < 0)
        return r;
    answer.skipped_count = answer.count > MAX_ROWS ? answer.count - MAX_ROWS : 0;
    answer.count = 0;
    r = miss_log_visit(log, add_miss, &answer);
    HASH_SORT(answer.groups, compare_groups);
    for (struct cause_group *group = answer.groups; group && response->n_causes < MAX_ROWS;
         group = group->hh.next)
        response->causes[response->n_causes++] = &group->total;
    HASH_CLEAR(hh, answer.groups);
    response->miss_count = answer.count;
    for (uint64_t i = answer.count;
         r >= 0 && i > answer.skipped_count && response->n_misses < MAX_ROWS; i--)
        response->misses[response->n_misses++] = rows[(i - 1) % MAX_ROWS];
    return r;
}
