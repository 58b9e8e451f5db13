#include "services/cache/daemon/checkouts/compressed_sections.h"

#include <sys/mman.h>
#include <zlib.h>
#include <zstd.h>

#include "libs/base/cleanup.h"
#include "libs/base/error.h"
#include "libs/base/file.h"
#include "services/cache/tools/formats/object.h"

enum {
    MAX_UNPACKED_BYTES = 256 << 20,
};

/* Every byte must be used, and give exactly the size that the section declares. */
static bool decompress(const struct section *section, void *ret) {
    struct span packed = section->bytes;
    if (section->compression == COMPRESSION_ZSTD)
        return ZSTD_decompress(ret, section->unpacked_bytes, packed.data, packed.size) ==
               section->unpacked_bytes;
    uLongf made = section->unpacked_bytes;
    uLong used = packed.size;
    return uncompress2(ret, &made, packed.data, &used) == Z_OK && used == packed.size &&
           made == section->unpacked_bytes;
}

static bool fails_to_unpack(const void *context, const struct section *section) {
    if (section->compression == COMPRESSION_NONE)
        return false;
    int out = *(const int *)context;
    off_t so_far = lseek(out, 0, SEEK_CUR);
    if (so_far < 0 || section->unpacked_bytes > (uint64_t)(MAX_UNPACKED_BYTES - so_far))
        return true;
    AUTO(memory) void *content = malloc(section->unpacked_bytes + 1);
    return !content || !decompress(section, content) ||
           fd_write_all(out, (struct span){content, section->unpacked_bytes}) < 0;
}

int compressed_sections_unpack(int fd) {
    int out = memfd_create("sections", MFD_CLOEXEC);
    if (out < 0)
        return negative_errno();
    if (object_has_section(fd, fails_to_unpack, &out) != 0) {
        fd_cleanup(&out);
        return -EBADMSG;
    }
    return out;
}
