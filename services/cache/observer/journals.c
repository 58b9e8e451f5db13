#include "services/cache/observer/journals.h"

#include <limits.h>
#include <string.h>

#include "services/cache/observer/tracee.h"

static int find(const struct journals *journals, pid_t thread_id) {
    for (int i = 0; i < MAX_JOURNALS; i++)
        if (journals->open[i].thread_id == thread_id)
            return i;
    return -1;
}

bool journals_open(struct journals *journals, pid_t thread_id, uint64_t address) {
    int slot = find(journals, 0);
    if (slot >= 0) {
        journals->open[slot].thread_id = thread_id;
        journals->open[slot].address = address;
    }
    return slot >= 0;
}

void journals_release(const struct journals *journals, pid_t thread_id) {
    int slot = find(journals, thread_id);
    if (slot >= 0)
        tracee_write(thread_id, journals->open[slot].address, &(int64_t){0}, sizeof(int64_t));
}

bool journals_close(struct journals *journals, pid_t thread_id) {
    int slot = find(journals, thread_id);
    if (slot >= 0)
        journals->open[slot].thread_id = 0;
    return slot >= 0;
}

int journals_take(struct journals *journals, pid_t thread_id) {
    int slot = find(journals, thread_id);
    if (slot < 0)
        return 0;
    uint64_t address = journals->open[slot].address + offsetof(struct journal, size);
    uint64_t size;
    if (!tracee_read(thread_id, address, &size, sizeof(size)) || size > JOURNAL_BYTES)
        return -EIO;
    if (size > 0 && (!tracee_read(thread_id, address + sizeof(size), journals->taken.bytes, size) ||
                     !tracee_write(thread_id, address, &(uint64_t){0}, sizeof(size))))
        return -EIO;
    journals->taken.size = size;
    return 0;
}

void journals_replay(struct journals *journals, const char *base, struct recorder *recorder) {
    struct cursor in = cursor_over((struct span){journals->taken.bytes, journals->taken.size});
    journals->taken.size = 0;
    while (!cursor_is_done(&in)) {
        struct note note;
        char text[2 * PATH_MAX + 2];
        cursor_copy(&in, &note, sizeof(note));
        if (in.failed || note.text_size > 2 * PATH_MAX) {
            recorder_refuse(recorder, REASON_CANNOT_OBSERVE);
            return;
        }
        cursor_copy(&in, text, note.text_size);
        text[note.text_size] = text[note.text_size + 1] = '\0';
        struct past_call call = {
            .path = {base, text, true},
            .kind = note.kind,
            .stamp = note.stamp.mode ? &note.stamp : NULL,
            .resolved = text + strlen(text) + 1,
        };
        recorder_recall(recorder, &call);
    }
}
