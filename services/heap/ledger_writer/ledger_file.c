#include "services/heap/ledger_writer/ledger_file.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/uio.h>

#include "libs/heap_ledger/session.h"
#include "services/heap/ledger_writer/pages.h"

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

enum {
    PAGE_BYTES = 4096,
    OPENING_BYTES = 64 * 1024,
};

/* By the thread's id, since the process's has no memory once its main thread has ended. */
static long copy_by_kernel(const struct iovec *to, const struct iovec *from, size_t count) {
    return syscall(SYS_process_vm_readv, syscall(SYS_gettid), to, count, from, count, 0L);
}

/* A sandbox may forbid it. */
static bool can_copy_by_kernel(void) {
    char bytes[2] = {0};
    return copy_by_kernel(&(struct iovec){&bytes[0], 1}, &(struct iovec){&bytes[1], 1}, 1) == 1;
}

bool ledger_file_open(struct ledger_file *file, int fd, size_t size) {
    struct statfs system;
    file->size = size;
    if (fstatfs(fd, &system) < 0 || ftruncate(fd, (off_t)size) < 0)
        return false;
    file->mapping = pages_map(size, fd, MADV_DONTFORK);
    if (!file->mapping)
        return false;
    bool keeps_room = system.f_type == EXT4_SUPER_MAGIC || system.f_type == TMPFS_MAGIC;
    bool copies_on_write = system.f_type == BTRFS_SUPER_MAGIC || system.f_type == ZFS_MAGIC ||
                           system.f_type == BCACHEFS_MAGIC;
    if (!keeps_room && can_copy_by_kernel())
        file->memory = pages_reserve(size);
    else if (!copies_on_write)
        file->memory = file->mapping;
    return file->memory != NULL;
}

void ledger_file_cleanup(struct ledger_file *file) {
    if (file->memory != file->mapping)
        pages_free(file->memory, file->size);
    pages_free(file->mapping, file->size);
    memset(file, 0, sizeof(*file));
}

static bool open_more(const struct ledger_file *file, char *pages) {
    size_t left = file->size - file->backed;
    return mprotect(pages + file->backed, left < OPENING_BYTES ? left : OPENING_BYTES,
                    PROT_READ | PROT_WRITE) == 0;
}

bool ledger_file_back(struct ledger_file *file, size_t size) {
    bool is_direct = file->memory == file->mapping;
    for (; file->backed < size; file->backed += PAGE_BYTES) {
        if (file->backed % OPENING_BYTES == 0 &&
            (!open_more(file, file->mapping) || (!is_direct && !open_more(file, file->memory))))
            return false;
        /* This call writes an int, which is then put back. */
        unsigned *word = (unsigned *)(file->memory + file->backed + PAGE_BYTES) - 1;
        if (is_direct && syscall(SYS_getcpu, word, NULL, NULL) < 0)
            return false;
        *word = 0;
    }
    return true;
}

bool ledger_file_save(struct ledger_file *file, const struct change *changes, size_t count) {
    if (file->memory == file->mapping || file->is_cut_off)
        return !file->is_cut_off;
    struct iovec to[MAX_CHANGES], from[MAX_CHANGES];
    size_t used = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        char *start = (char *)changes[i].start;
        size_t size = (size_t)((const char *)changes[i].end - start);
        to[used] = (struct iovec){file->mapping + (start - file->memory), size};
        from[used] = (struct iovec){start, size};
        used += size > 0;
        total += size;
    }
    int saved = errno;
    if (copy_by_kernel(to, from, used) != (long)total) {
        file->is_cut_off = true;
        syscall(SYS_chmod, file->path, (long)(LEDGER_MODE | LEDGER_CUT_OFF_BIT));
    }
    errno = saved;
    return !file->is_cut_off;
}
