/* Has kiln-probe log the calls of chosen functions. */
#include "libs/base/text.h"
#include "libs/trace_record/methods.h"

static int prepare(struct plan *plan, struct error *err) {
    const struct record_options *options = plan->options;
    struct flag_list *list = &plan->arguments;
    if (options->import.binaries.count > 1)
        return error_set(err, -EINVAL, "--via ebpf probes one --binary at a time");
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof(path) - 1) < 0 || !path_go_up(path) ||
        access(plan_add_text(plan, list, "%s/kiln-probe", path), X_OK) < 0)
        return error_wrap(err, negative_errno(), "%s/kiln-probe", path);
    plan_add_text(plan, list, "-o");
    plan_add_text(plan, list, "%s", plan_add_file(plan, "probes.log"));
    VECTOR_EACH (binary, &options->import.binaries)
        plan_add_flag(plan, list, "binary", *binary);
    VECTOR_EACH (dir, &options->import.debug_dirs)
        plan_add_flag(plan, list, "debug-dir", *dir);
    VECTOR_EACH (pattern, &options->functions)
        plan_add_flag(plan, list, "function", *pattern);
    plan_add_flag(plan, list, "buffer-size", options->buffer_size);
    plan_add_flag(plan, list, "duration-secs", options->duration_secs);
    plan_add_flag(plan, list, "pid", options->pid);
    plan_add_text(plan, list, "--");
    return 0;
}

static int collect(struct plan *plan, struct error *err) {
    return plan_check_file(plan, "kiln-probe", err);
}

const struct method ebpf_method = {prepare, collect};
