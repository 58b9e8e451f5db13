#include "services/cache/observer/threads.h"

#include <stdlib.h>

#include "services/cache/observer/tracee.h"

static struct thread *look_up(struct threads *threads, pid_t pid) {
    struct thread *thread;
    HASH_FIND_INT(threads->table, &pid, thread);
    return thread;
}

static struct thread *add(struct threads *threads, pid_t pid, const struct thread *model) {
    threads->spare = (struct thread){.role = ROLE_UNKNOWN, .has_started = true};
    struct thread *thread = malloc(sizeof(*thread));
    if (!thread)
        return &threads->spare;
    *thread = model ? *model : threads->spare;
    thread->pid = pid;
    thread->just_examined = NULL;
    thread->step.pending = NO_EXPECTATION;
    HASH_ADD_INT(threads->table, pid, thread);
    return thread;
}

struct thread *threads_find(struct threads *threads, pid_t pid) {
    struct thread *thread = look_up(threads, pid);
    if (thread)
        return thread;
    if (!threads->table)
        return add(threads, pid, &(struct thread){.role = ROLE_TOOL});
    long maker = tracee_status_field(pid, "\nTgid:", 10);
    if (maker == pid)
        maker = tracee_status_field(pid, "\nPPid:", 10);
    return add(threads, pid, look_up(threads, (pid_t)maker));
}

void threads_add_child(struct threads *threads, pid_t parent, pid_t child) {
    struct thread *model = threads_find(threads, parent);
    model->just_examined = NULL;
    if (!look_up(threads, child))
        add(threads, child, model);
}

void threads_remove(struct threads *threads, pid_t pid) {
    struct thread *thread = look_up(threads, pid);
    if (!thread)
        return;
    HASH_DEL(threads->table, thread);
    free(thread);
}
