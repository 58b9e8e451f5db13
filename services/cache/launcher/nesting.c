#include "services/cache/launcher/nesting.h"

#include <limits.h>

#include "libs/base/cleanup.h"
#include "services/cache/action/input_set.h"
#include "services/cache/action/path_search.h"
#include "services/cache/launcher/added_settings.h"
#include "services/cache/observer/filter.h"
#include "services/cache/observer/step_link.h"
#include "services/cache/tools/in_place.h"

static struct nesting nesting;

/* Unannounced, that would pass for another process's writing. */
static bool try_open_with_notice(const char *path) {
    char real[PATH_MAX];
    if (!realpath(path, real))
        return false;
    step_link_tell(STEP_RUN_BEGINS);
    step_link_will_change(real);
    bool can_open = in_place_try_open(path);
    step_link_tell(STEP_RUN_ENDS);
    return can_open;
}

void nesting_join(void) {
    static struct buffer answer;
    if (!filter_is_installed() || !step_link_open(&answer))
        return;
    struct cursor in = cursor_over(buffer_span(&answer));
    const char *program = cursor_string(&in);
    nesting.program = *program ? program : NULL;
    nesting.kiln_dir = cursor_string(&in);
    nesting.outer_steps = cursor_sized(&in);
    in_place_open_with(try_open_with_notice);
    while (!cursor_is_done(&in) && !in.failed)
        added_settings_add(cursor_string(&in));
}

const struct nesting *nesting_get(void) {
    return step_link_is_open() ? &nesting : NULL;
}

static void report_searches(struct span names) {
    AUTO(buffer) struct buffer body = {0};
    buffer_put_string(&body, getenv("PATH") ?: "/bin:/usr/bin");
    buffer_put_sized(&body, names);
    step_link_send(STEP_SEARCHED, &body);
}

void nesting_report_search(const char *name) {
    if (step_link_is_open())
        report_searches((struct span){name, strlen(name) + 1});
}

void nesting_account(struct span input_set, struct span result, mode_t mask) {
    if (!step_link_is_open())
        return;
    AUTO(arena) struct arena arena = {0};
    AUTO(buffer) struct buffer names = {0};
    struct input_set set = {0};
    struct cursor in = cursor_over(input_set);
    input_set_decode(&in, &arena, &set);
    path_searches_list_names(set.searches, &names);
    report_searches(buffer_span(&names));

    AUTO(buffer) struct buffer body = {.failed = in.failed || names.failed};
    buffer_put_number(&body, mask);
    buffer_append(&body, input_set.data, input_set.size);
    buffer_append(&body, result.data, result.size);
    step_link_send(STEP_ACCOUNT, &body);
}

void nesting_give_up(enum reason reason, const char *culprit) {
    if (!step_link_is_open())
        return;
    AUTO(buffer) struct buffer body = {0};
    buffer_put_number(&body, reason);
    buffer_put_string(&body, culprit ?: "");
    step_link_send(STEP_GIVE_UP, &body);
}
