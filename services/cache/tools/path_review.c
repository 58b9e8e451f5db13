#include "services/cache/tools/path_review.h"
#include <limits.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

enum {
    WINDOW_BYTES = 256 * 1024,
    MAX_TEXT_BYTES = 16 << 20,
};

bool path_review_has_absolute_source(const struct path_review *review) {
    FOR_EACH_RELOCATED(root, review->relocation->to) {
        if (root->uses & ROOT_IN_SOURCE_PATH)
            return true;
    }
    return false;
}

bool path_leak_found(struct cause *cause, const char *before, const char *subject,
                     const char *after) {
    cause_set(cause, CAUSE_OTHER_CHECKOUT, "%s%s%s", before, subject, after);
    return true;
}

bool remap_hint_is_in(const struct cause *cause) {
    return text_ends_with(cause->subject, REMAP_HINT);
}

void remap_hint_remove(struct cause *cause) {
    if (remap_hint_is_in(cause))
        cause->subject[strlen(cause->subject) - strlen(REMAP_HINT)] = '\0';
}

bool path_leak_in_text(const struct path_review *review, const struct reviewed_file *file) {
    return path_leak_found(review->cause, "", file->input->path,
                           " could treat files by their paths");
}

bool path_leak_in_any_run(struct path_review *review) {
    return path_leak_found(review->cause, "it ran a tool whose results stay in their checkout", "",
                           "");
}

int reviewed_file_read(const struct reviewed_file *file, struct buffer *text) {
    if (lseek(file->fd, 0, SEEK_SET) < 0)
        return negative_errno();
    return fd_read_all(file->fd, MAX_TEXT_BYTES, text);
}

bool file_has(int fd, bool (*has)(const void *context, struct span text), const void *context) {
    AUTO(memory) char *window = malloc(WINDOW_BYTES);
    for (off_t at = 0; window; at += WINDOW_BYTES - 2 * PATH_MAX) {
        ssize_t size = pread(fd, window, WINDOW_BYTES, at);
        if (size < 0 || has(context, (struct span){window, (size_t)size}))
            return true;
        if (size < WINDOW_BYTES)
            return false;
    }
    return true;
}

static bool has_word(const void *words, struct span text) {
    for (const char *const *word = words; *word; word++)
        if (span_contains(text, *word))
            return true;
    return false;
}

bool file_has_any_word(int fd, const char *const *words) {
    return file_has(fd, has_word, words);
}

bool text_has_either_root(const void *context, struct span text) {
    const struct relocation *relocation = context;
    size_t unused;
    return roots_find(&relocation->from, text, &unused) ||
           roots_find(&relocation->to, text, &unused);
}
