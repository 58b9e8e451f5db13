#include <inttypes.h>
#include <signal.h>

#include "services/trace/builds/rules.h"

static void serial_command(struct rule_check *check) {
    const struct schedule *schedule = check->schedule;
    const struct build_command *worst = NULL;
    uint64_t alone_ns = 0, count = 0;
    for (size_t i = 0; i < check->run->commands.count; i++) {
        const struct build_command *command = &check->run->commands.items[i];
        if (!command_ran(command) || rule_check_is_probe(check, command) ||
            (command->action != ACTION_COMPILE && command->action != ACTION_CRATE))
            continue;
        count++;
        uint64_t ns = without_share(schedule->alone_ns.items[i], command->store_wait_ns,
                                    command->duration_ns);
        /* rustc's back end may keep the cores busy by itself. */
        if (ns > alone_ns && percent_of(command->cpu_ns, command_local_ns(command)) < 150) {
            alone_ns = ns;
            worst = command;
        }
    }
    uint32_t cores = check->build->core_count;
    /* With one lane every command is alone, and only one that outweighs the rest is to blame. */
    if (!worst || count < 3 || cores < 2 ||
        percent_of(alone_ns, check->wall_ns) < (schedule->lane_count > 1 ? 35 : 60))
        return;
    check->saving_ns = alone_ns - alone_ns / cores;
    buffer_printf(&check->evidence, "%s took %s, and for %s of the build's %s it ran alone.",
                  TEXT(worst->name), TIME(command_local_ns(worst)), TIME(alone_ns),
                  TIME(check->wall_ns));
    buffer_printf(&check->explanation,
                  "It keeps about one core busy, of %" PRIu32
                  ", while all else is done or waits for it.",
                  cores);
    buffer_printf(&check->change,
                  worst->action == ACTION_CRATE
                      ? "Split it into crates that do not depend on each other, or take it out of "
                        "the dependencies of crates that use little of it."
                      : "Split it into several files, or have the build start it first.");
}

static void idle_cores(struct rule_check *check) {
    const struct schedule *schedule = check->schedule;
    const TRACE(Build) *build = check->build;
    uint64_t work_ns = 0, cpu_ns = 0, wait_ns = 0;
    VECTOR_EACH (command, &check->run->commands) {
        if (rule_check_is_probe(check, command) || (command->flags & COMMAND_HOLDS_OTHERS))
            continue;
        work_ns += command->duration_ns;
        cpu_ns += command->cpu_ns;
        wait_ns += command->store_wait_ns;
    }
    uint64_t least_ns = (cpu_ns > work_ns ? cpu_ns : work_ns) / build->core_count;
    least_ns = least_ns > schedule->critical_ns ? least_ns : schedule->critical_ns;
    uint64_t probes_ns = schedule->work_ns - work_ns;
    uint64_t busy_ns = schedule->busy_ns > probes_ns ? schedule->busy_ns - probes_ns : 0;
    if (schedule->lane_count >= build->core_count || busy_ns == 0 ||
        percent_of(least_ns, busy_ns) > 75)
        return;
    check->saving_ns = without_share(busy_ns - least_ns, wait_ns, work_ns);
    /* A script has no jobs to add. */
    uint64_t slack_ns = check->wall_ns - schedule->path.duration_ns;
    check->saving_ns = slack_ns < check->saving_ns ? slack_ns : check->saving_ns;
    buffer_printf(&check->evidence,
                  "It never ran more than %" PRIu64 " at once, on %" PRIu32 " cores. Its commands "
                  "took %s, of which the critical path is only %s.",
                  schedule->lane_count, build->core_count, TIME(work_ns),
                  TIME(schedule->critical_ns));
    buffer_printf(&check->explanation,
                  "Commands that did not need each other's outputs ran one "
                  "after the other. make does so unless it is told otherwise.");
    buffer_printf(&check->change, "Give the build -j%" PRIu32 ".", build->core_count);
}

/* A driver reports its compiler's death as a failure of its own. */
static const struct build_command *find_victim(const struct rule_check *check) {
    const struct build_command *victim = NULL;
    VECTOR_EACH (command, &check->run->commands)
        if (check->build->oom_kill_count > 0 && command->exit_status != 0 &&
            (command->exit_status == 128 + SIGKILL ||
             percent_of(command->peak_bytes, check->build->memory_bytes) >= 10) &&
            (!victim || command->peak_bytes > victim->peak_bytes))
            victim = command;
    return victim;
}

static void memory_pressure(struct rule_check *check) {
    const struct schedule *schedule = check->schedule;
    uint64_t memory_bytes = check->build->memory_bytes;
    const struct build_command *victim = find_victim(check), *largest = NULL;
    VECTOR_EACH (command, &check->run->commands)
        largest = !largest || command->peak_bytes > largest->peak_bytes ? command : largest;
    if (!largest || (!victim && schedule->tight_ns == 0))
        return;
    check->saving_ns = schedule->tight_ns;
    check->is_always_told = victim;
    if (victim)
        buffer_printf(&check->evidence,
                      "The kernel killed a process for memory, and %s failed at %s. ",
                      TEXT(victim->name), SIZE(victim->peak_bytes));
    buffer_printf(&check->evidence,
                  "The peaks of commands that ran at once add up to %s, of %s that the build may "
                  "use. The largest is %s: %s.",
                  SIZE(schedule->peak_bytes), SIZE(memory_bytes), TEXT(largest->name),
                  SIZE(largest->peak_bytes));
    buffer_printf(
        &check->explanation,
        "Short of memory, the kernel drops cached files and swaps, and in the end kills a "
        "compiler.");
    uint64_t each_bytes = schedule->peak_bytes / (schedule->peak_count ?: 1);
    uint64_t jobs = memory_bytes / 100 * TIGHT_MEMORY_PERCENT / (each_bytes ?: 1);
    if (schedule->peak_count > 1)
        buffer_printf(&check->change,
                      "Run fewer jobs at once (-j%" PRIu64 "), or give the build more memory.",
                      jobs < schedule->peak_count ? jobs ?: 1 : schedule->peak_count - 1);
    else
        buffer_printf(&check->change,
                      "Split what that command builds, or give the build more memory.");
}

const struct rule machine_rules[] = {
    {"serial_command", serial_command},
    {"idle_cores", idle_cores},
    {"memory_pressure", memory_pressure},
    {0},
};
