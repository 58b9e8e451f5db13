#include "services/cache/daemon/validate/loader_input.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/sha256.h"
#include "services/cache/action/loader_cache.h"
#include "services/cache/daemon/validate/metadata_cache.h"

enum {
    MAX_FILE_BYTES = 64 << 20,
};

bool loader_input_fill_digest(const struct validator *validator, struct input *input) {
    struct file_facts facts;
    if (metadata_cache_get(validator->metadata, input->path, &input->stamp, &facts) < 0)
        return false;
    input->stat_proves_unchanged = facts.stat_proves_unchanged;
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, input->path, 0);
    AUTO(buffer) struct buffer file = {0};
    if (fd < 0 || fd_read_all(fd, MAX_FILE_BYTES, &file) < 0 || !stamp_is_of(&input->stamp, fd))
        return false;
    AUTO(buffer) struct buffer answers = {0};
    loader_cache_extract(buffer_span(&file), input->filter, &answers);
    input->digest = sha256_of(buffer_span(&answers));
    return !answers.failed;
}

bool loader_input_matches(const struct validator *validator, struct input *input) {
    if (input->kind != INPUT_LOADER_CACHE)
        return true;
    struct input now = *input;
    if (validator->disk->look(input->path, &now.stamp) < 0)
        return false;
    if (input->stat_proves_unchanged && stamp_equal(&now.stamp, &input->stamp))
        return true;
    if (!loader_input_fill_digest(validator, &now) || !digest_equal(&now.digest, &input->digest))
        return false;
    input->stamp = now.stamp;
    input->stat_proves_unchanged = now.stat_proves_unchanged;
    return true;
}
