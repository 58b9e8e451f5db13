#include "services/cache/observer/cpu_pinning.h"

#include "services/cache/observer/tracee.h"

void cpu_pinning_begin(struct cpu_pinning *cpu_pinning, pid_t pid) {
    int core = tracee_last_core(pid);
    if (cpu_pinning->pid || core < 0 ||
        sched_getaffinity(pid, sizeof(cpu_set_t), &cpu_pinning->program_cores) < 0 ||
        sched_getaffinity(0, sizeof(cpu_set_t), &cpu_pinning->own_cores) < 0 ||
        !CPU_ISSET((size_t)core, &cpu_pinning->program_cores))
        return;
    cpu_set_t one = {0};
    CPU_SET((size_t)core, &one);
    if (sched_setaffinity(pid, sizeof(one), &one) < 0)
        return;
    cpu_pinning->pid = pid;
    sched_setaffinity(0, sizeof(one), &one);
}

void cpu_pinning_end(struct cpu_pinning *cpu_pinning, pid_t pid) {
    if (cpu_pinning->pid != pid)
        return;
    cpu_pinning->pid = 0;
    sched_setaffinity(pid, sizeof(cpu_set_t), &cpu_pinning->program_cores);
    sched_setaffinity(0, sizeof(cpu_set_t), &cpu_pinning->own_cores);
}
