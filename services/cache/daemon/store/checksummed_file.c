#include "services/cache/daemon/store/checksummed_file.h"

#include "libs/base/checksum.h"
#include "libs/base/cleanup.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/store/cold.h"
#include "services/cache/daemon/store/store_files.h"

enum {
    MAX_FILE_BYTES = 512 << 20,
};

int checksummed_file_save(int dir_fd, const char *area, const struct digest *key,
                          struct buffer *file) {
    struct checksum checksum = checksum_of(buffer_span(file));
    buffer_append(file, &checksum, sizeof(checksum));
    if (file->failed)
        return -ENOMEM;
    return store_files_write(dir_fd, stored_path_of(area, key).text, buffer_span(file));
}

bool checksummed_file_is_intact(struct span file) {
    struct checksum checksum;
    if (file.size < sizeof(checksum))
        return false;
    file.size -= sizeof(checksum);
    memcpy(&checksum, (const char *)file.data + file.size, sizeof(checksum));
    return checksum_equal(checksum, checksum_of(file));
}

int checksummed_file_load(int dir_fd, const char *area, const struct file_format *format,
                          const struct digest *key, struct buffer *file, struct cursor *ret) {
    AUTO(fd) int fd = cold_open(dir_fd, stored_path_of(area, key).text);
    if (fd < 0)
        return fd;
    int r = fd_read_all(fd, MAX_FILE_BYTES, file);
    if (r < 0)
        return r;
    uint8_t storage[64];
    struct buffer head = BUFFER_ON(storage);
    file_format_put_header(format, key, &head);
    size_t version_at = sizeof(format->magic);
    if (file->size > version_at && file->data[version_at] != head.data[version_at] &&
        checksummed_file_is_intact(buffer_span(file)))
        return -ENOENT;
    if (file->size < head.size + sizeof(struct checksum) ||
        memcmp(file->data, head.data, head.size) != 0 ||
        !checksummed_file_is_intact(buffer_span(file)))
        return -EBADMSG;
    *ret = cursor_over(
        (struct span){file->data + head.size, file->size - head.size - sizeof(struct checksum)});
    return 0;
}
