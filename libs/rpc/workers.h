/* Threads that are made as jobs need them, and end after a while without one. Private to this
 * library.
 *
 * Each running call has a thread, so that its handler may block. It also has a completion queue of
 * its own, so that an operation that ends at once wakes no other thread. */
#pragma once

/* A part of what the work is about. */
struct job {
    struct job *prev, *next;
};

struct workers;
int workers_new(void (*work)(struct job *job), struct workers **ret);
/* Waits for the jobs and the threads. Accepts NULL. */
void workers_free(struct workers *workers);

/* The job waits for no other to end. Fails if that takes a new thread, and there is none to be had.
 */
int workers_start(struct workers *workers, struct job *job);
