#include "services/cache/daemon/checkouts/home_binaries.h"

#include "libs/base/cleanup.h"
#include "libs/base/lock.h"
#include "libs/base/text.h"

enum {
    REMEMBERED_COUNT = 256,
};

/* Held during a search too: the other threads are about to ask for the same file. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct checksum clean[REMEMBERED_COUNT];
static size_t clean_count;

static bool is_known_clean(struct checksum question) {
    for (size_t i = 0; i < clean_count && i < REMEMBERED_COUNT; i++)
        if (checksum_equal(clean[i], question))
            return true;
    return false;
}

bool home_binary_names_home(const struct relocation *relocation, int index,
                            const struct reviewed_file *file) {
    struct relocation home = {{1, {relocation->from.items[index]}},
                              {1, {relocation->to.items[index]}}};
    const struct input *input = file->input;
    AUTO(buffer) struct buffer facts = {0};
    buffer_put_string(&facts, home.from.items[0].path);
    buffer_put_string(&facts, home.to.items[0].path);
    buffer_append(&facts, &input->digest, sizeof(input->digest));
    stamp_encode(&input->stamp, &facts);
    if (facts.failed)
        return true;
    struct checksum question = checksum_of(buffer_span(&facts));

    HOLD(&mutex);
    if (is_known_clean(question))
        return false;
    if (file_has(file->fd, text_has_either_root, &home) || !stamp_is_of(&input->stamp, file->fd))
        return true;
    clean[clean_count++ % REMEMBERED_COUNT] = question;
    return false;
}
