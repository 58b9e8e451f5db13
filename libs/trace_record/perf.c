/* Has perf sample the command. */
#include <sys/utsname.h>

#include "libs/base/process.h"
#include "libs/trace_record/methods.h"

static bool has_build_ids_in_mappings(void) {
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "5.12") >= 0;
}

static int prepare(struct plan *plan, struct error *err) {
    const struct record_options *options = plan->options;
    char path[PATH_MAX];
    if (process_find_program("perf", path, NULL) < 0)
        return error_set(err, -ENOENT, "perf is not installed (Debian's linux-perf); or see --via");
    struct flag_list *list = options->pid ? &plan->arguments : &plan->perf_arguments;
    const char *const words[] = {path,
                                 "record",
                                 "--quiet",
                                 "--no-buildid-cache",
                                 "--no-bpf-event",
                                 has_build_ids_in_mappings() ? "--buildid-mmap" : "--buildid-all"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        plan_add_text(plan, list, "%s", words[i]);
    plan_add_flag(plan, list, "event", options->event ?: "cpu-clock");
    plan_add_flag(plan, list, "freq", options->frequency ?: "999");
    plan_add_flag(plan, list, "call-graph", options->call_graph ?: "dwarf,16384");
    plan_add_flag(plan, list, "output", plan_add_file(plan, "perf.data"));
    plan_add_flag(plan, list, "pid", options->pid);
    if (options->duration_secs) {
        plan_add_text(plan, list, "sleep");
        plan_add_text(plan, list, "%s", options->duration_secs);
    }
    plan->batch.starts_at_exec = !options->pid;
    return 0;
}

static int collect(struct plan *plan, struct error *err) {
    return plan_check_file(plan, "perf", err);
}

const struct method perf_method = {prepare, collect};
