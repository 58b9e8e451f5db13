#include "libs/trace_record/plan.h"

#include <stdarg.h>
#include <sys/stat.h>

void plan_cleanup(struct plan *plan) {
    arena_cleanup(&plan->arena);
    vector_cleanup(&plan->arguments);
    vector_cleanup(&plan->variables);
    vector_cleanup(&plan->perf_arguments);
    import_batch_cleanup(&plan->batch);
}

const char *plan_add_text(struct plan *plan, struct flag_list *list, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    const char *copy = text ? arena_strdup(&plan->arena, text) : NULL;
    free(text);
    plan->is_out_of_memory |= !copy || (list && vector_push(list, copy) < 0);
    return copy ?: "";
}

void plan_add_flag(struct plan *plan, struct flag_list *list, const char *name, const char *value) {
    if (value)
        plan_add_text(plan, list, "--%s=%s", name, value);
}

const char *plan_add_file(struct plan *plan, const char *name) {
    const char *path = plan_add_text(plan, NULL, "%s/%s", plan->dir, name);
    plan->is_out_of_memory |= vector_add(&plan->batch.files, .path = path) < 0;
    return path;
}

int plan_check_file(const struct plan *plan, const char *program, struct error *err) {
    struct stat status;
    if (stat(plan->batch.files.items[0].path, &status) < 0 || status.st_size == 0)
        return error_set(err, -ESRCH, "%s recorded nothing", program);
    return 0;
}
