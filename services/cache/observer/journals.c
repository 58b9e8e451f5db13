#include "services/cache/observer/journals.h"

#include <limits.h>
#include <string.h>

#include "services/cache/observer/tracee.h"

static int find(const struct journals *journals, pid_t keeper) {
    for (int i = 0; i < MAX_JOURNALS; i++)
        if (journals->open[i].keeper == keeper)
            return i;
    return -1;
}

bool journals_open(struct journals *journals, pid_t keeper, uint64_t address) {
    int slot = find(journals, 0);
    if (slot >= 0) {
        journals->open[slot].keeper = keeper;
        journals->open[slot].address = address;
    }
    return slot >= 0;
}

void journals_release(const struct journals *journals, pid_t keeper) {
    int slot = find(journals, keeper);
    if (slot >= 0)
        tracee_write(keeper, journals->open[slot].address, &(int64_t){0}, sizeof(int64_t));
}

bool journals_close(struct journals *journals, pid_t keeper) {
    int slot = find(journals, keeper);
    if (slot >= 0)
        journals->open[slot].keeper = 0;
    return slot >= 0;
}

int journals_take(struct journals *journals, pid_t keeper) {
    int slot = find(journals, keeper);
    if (slot < 0)
        return 0;
    uint64_t address = journals->open[slot].address + offsetof(struct journal, size);
    uint64_t size;
    if (!tracee_read(keeper, address, &size, sizeof(size)) || size > JOURNAL_BYTES)
        return -EIO;
    if (size > 0 && (!tracee_read(keeper, address + sizeof(size), journals->taken.bytes, size) ||
                     !tracee_write(keeper, address, &(uint64_t){0}, sizeof(size))))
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
