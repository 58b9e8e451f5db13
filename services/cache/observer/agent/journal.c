#include "services/cache/observer/agent/journal.h"

#include <stdlib.h>
#include <string.h>

#include "services/cache/observer/agent/call.h"
#include "services/cache/observer/agent/huge_pages.h"

enum {
    MAX_THREADS = 4,
};

static struct journal journals[MAX_THREADS];
static long owner;
/* Against a signal handler that interrupts the agent. */
static volatile bool is_busy[MAX_THREADS];

/* The observer has added an LD_PRELOAD at the end of the environment. Neither the program nor its
 * children are to see that one. */
static void hide_preload(void) {
    char **last = NULL;
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0)
            last = entry;
    for (; last && *last; last++)
        last[0] = last[1];
}

__attribute__((constructor)) static void start(void) {
    hide_preload();
    owner = getpid();
    static volatile struct greeting greeting;
    /* Another library's constructor may have called the agent already. */
    if (__sync_bool_compare_and_swap(&journals[0].thread_id, 0, owner))
        greeting.journal = (uintptr_t)journals;
    call_observer(AGENT_HAS_STARTED, (void *)&greeting, false);
    if (greeting.takes_huge_pages)
        huge_pages_start();
}

static struct journal *find_journal(void) {
    int64_t thread = syscall(SYS_gettid);
    for (struct journal *journal = journals; journal < journals + MAX_THREADS; journal++)
        if (journal->thread_id == thread)
            return journal;
    /* A child may share this memory until it executes a program. */
    for (struct journal *journal = journals; journal < journals + MAX_THREADS; journal++) {
        if (!journal->thread_id && getpid() == owner &&
            __sync_bool_compare_and_swap(&journal->thread_id, 0, thread)) {
            call_observer(AGENT_KEEPS_JOURNAL, journal, false);
            return journal;
        }
    }
    return NULL;
}

struct journal *journal_enter(void) {
    struct journal *journal = find_journal();
    if (!journal || is_busy[journal - journals])
        return NULL;
    is_busy[journal - journals] = true;
    return journal;
}

void journal_leave(const struct journal *journal) {
    is_busy[journal - journals] = false;
}

void journal_add(struct journal *journal, enum note_kind kind, const char *path,
                 const struct stat *status, const char *resolved) {
    size_t path_size = strlen(path) + 1;
    struct note note = {.kind = kind, .text_size = path_size + strlen(resolved) + 1};
    if (status)
        note.stamp = stamp_from_stat(status);
    if (journal->size + sizeof(note) + note.text_size > JOURNAL_BYTES)
        call_observer(AGENT_JOURNAL_IS_FULL, NULL, false);
    if (journal->size + sizeof(note) + note.text_size > JOURNAL_BYTES)
        return; /* the observer has failed to empty it, and has given up on the run */
    char *end = journal->bytes + journal->size;
    memcpy(end, &note, sizeof(note));
    memcpy(end + sizeof(note), path, path_size);
    memcpy(end + sizeof(note) + path_size, resolved, note.text_size - path_size);
    /* A signal handler's call may stop the thread anywhere, so the note counts only when whole. */
    __atomic_store_n(&journal->size, end - journal->bytes + sizeof(note) + note.text_size,
                     __ATOMIC_RELEASE);
}
