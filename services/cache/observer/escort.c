#include "services/cache/observer/escort.h"

#include "services/cache/observer/tracee.h"

void escort_begin(struct escort *escort, pid_t pid) {
    int core = tracee_last_core(pid);
    if (escort->pid || core < 0 ||
        sched_getaffinity(pid, sizeof(cpu_set_t), &escort->program_cores) < 0 ||
        sched_getaffinity(0, sizeof(cpu_set_t), &escort->own_cores) < 0 ||
        !CPU_ISSET((size_t)core, &escort->program_cores))
        return;
    cpu_set_t one = {0};
    CPU_SET((size_t)core, &one);
    if (sched_setaffinity(pid, sizeof(one), &one) < 0)
        return;
    escort->pid = pid;
    sched_setaffinity(0, sizeof(one), &one);
}

void escort_end(struct escort *escort, pid_t pid) {
    if (escort->pid != pid)
        return;
    escort->pid = 0;
    sched_setaffinity(pid, sizeof(cpu_set_t), &escort->program_cores);
    sched_setaffinity(0, sizeof(cpu_set_t), &escort->own_cores);
}
