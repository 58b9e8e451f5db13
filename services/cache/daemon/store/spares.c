#include "services/cache/daemon/store/spares.h"

#include <fcntl.h>

#include "libs/base/chore.h"
#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/lock.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/store_files.h"

#define DAY_NS (24 * 3600 * NS_PER_SECOND)

enum {
    MAX_ORDERS = 16384,
};

struct spares {
    struct spares_options options;
    struct chore *copier;
    pthread_mutex_t mutex;
    struct buffer orders; /* struct artifact, under the mutex */
};

static bool find_free_place(int dir_fd, const struct artifact *artifact, struct stored_path *ret) {
    for (unsigned place = 0; place < SPARE_PLACES; place++) {
        *ret = spare_path_of(&artifact->digest, place);
        if (faccessat(dir_fd, ret->text, F_OK, 0) < 0)
            return true;
    }
    return false;
}

/* The launcher verifies the copy, so this does not. */
static void make_spare(const struct spares *spares, const struct artifact *artifact,
                       const atomic_bool *stop) {
    int dir_fd = spares->options.dir_fd;
    struct stored_path path;
    if (!find_free_place(dir_fd, artifact, &path))
        return;
    AUTO(fd)
    int fd = store_files_open(dir_fd, stored_path_of(ARTIFACTS_DIR, &artifact->digest).text);
    if (fd < 0 || !spares->options.reserve(spares->options.context, artifact->size, stop))
        return;
    AUTO(staged_file) struct staged_file file = {0};
    if (store_files_stage(dir_fd, &file) < 0 || fd_copy(fd, file.fd) < 0 ||
        staged_file_commit_deep(&file, path.text) < 0)
        return;
    /* The store may have been cleared meanwhile. */
    struct stat original;
    if (fstat(fd, &original) == 0 && original.st_nlink == 0)
        unlinkat(dir_fd, path.text, 0);
}

static void make_spares(void *context, const atomic_bool *stop) {
    struct spares *spares = context;
    pthread_mutex_lock(&spares->mutex);
    AUTO(buffer) struct buffer orders = spares->orders;
    spares->orders = (struct buffer){0};
    pthread_mutex_unlock(&spares->mutex);
    const struct artifact *artifacts = (const void *)orders.data;
    for (size_t i = 0; i < orders.size / sizeof(*artifacts) && !*stop; i++)
        make_spare(spares, &artifacts[i], stop);
}

int spares_new(const struct spares_options *options, struct spares **ret) {
    AUTO(memory) struct spares *spares = malloc(sizeof(*spares));
    if (!spares)
        return -ENOMEM;
    *spares = (struct spares){*options, .mutex = PTHREAD_MUTEX_INITIALIZER};
    int r = chore_new(&(struct chore_options){make_spares, spares, DAY_NS, DAY_NS, true},
                      &spares->copier);
    if (r < 0)
        return r;
    *ret = MOVE(spares);
    return 0;
}

void spares_free(struct spares *spares) {
    if (!spares)
        return;
    chore_free(spares->copier);
    buffer_cleanup(&spares->orders);
    free(spares);
}

void spares_order(struct spares *spares, const struct artifact *artifact) {
    pthread_mutex_lock(&spares->mutex);
    if (spares->orders.size < MAX_ORDERS * sizeof(*artifact))
        buffer_append(&spares->orders, artifact, sizeof(*artifact));
    pthread_mutex_unlock(&spares->mutex);
    chore_hasten(spares->copier);
}
