#include "services/cache/launcher/staged_output.h"

#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "libs/base/error.h"

/* MADV_POPULATE_READ of Linux 5.14, which musl lacks. */
#define POPULATE_ADVICE 22

enum {
    /* Up to this, one read and one write do it. */
    MAX_SMALL_BYTES = 32 * 1024,
    /* From here on, mapping a file is quicker than reading it: twice as quick at 4 MB. */
    MIN_MAPPED_BYTES = 512 * 1024,
};

bool staged_output_verify(const struct artifact *artifact, int fd) {
    struct stat status;
    size_t size = artifact->size;
    if (size < MIN_MAPPED_BYTES || fstat(fd, &status) < 0 || (uint64_t)status.st_size != size)
        return artifact_is_in(artifact, fd);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return artifact_is_in(artifact, fd);
    /* This way a page that cannot be read gives an error, and not a SIGBUS. */
    bool holds = madvise(bytes, size, POPULATE_ADVICE) == 0
                     ? checksum_equal(checksum_of((struct span){bytes, size}), artifact->checksum)
                     : artifact_is_in(artifact, fd);
    munmap(bytes, size);
    return holds;
}

int staged_output_fill(const struct artifact *artifact, int from, int to) {
    if (artifact->size <= MAX_SMALL_BYTES)
        return artifact_copy(artifact, from, to);
    for (off_t offset = 0; (uint64_t)offset < artifact->size;) {
        ssize_t count = sendfile(to, from, &offset, artifact->size - (uint64_t)offset);
        if (count < 0 && offset == 0)
            return artifact_copy(artifact, from, to);
        if (count <= 0)
            return count < 0 ? negative_errno() : -EBADMSG;
    }
    return staged_output_verify(artifact, to) ? 0 : -EBADMSG;
}
