#include "services/heap/probe/binaries.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/process.h"
#include "libs/base/text.h"
#include "libs/heap_ledger/session.h"

static void binary_free(struct binary *binary) {
    if (!binary)
        return;
    vector_cleanup(&binary->sites);
    unwinder_free(binary->unwinder);
    elf_file_cleanup(&binary->file);
    mapping_cleanup(&binary->mapping);
    fd_cleanup(&binary->fd);
    free(binary->path);
    free(binary);
}
DEFINE_AUTO(binary)

void binaries_cleanup(struct binaries *binaries) {
    VECTOR_EACH (binary, &binaries->list)
        binary_free(*binary);
    vector_cleanup(&binaries->list);
}

/* The first way finds a file that was removed, and takes more privilege. The second finds one in a
 * container. The last is for a process that has ended. */
static int open_file(uint32_t process_id, const char *path, uint64_t start, uint64_t end) {
    char ways[2][PATH_MAX];
    path_format(ways[0], "/proc/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64, process_id, start,
                end);
    path_format(ways[1], "/proc/%" PRIu32 "/root%s", process_id, path);
    char target[PATH_MAX] = "";
    /* Another file may be at those addresses by now. */
    bool is_there = readlink(ways[0], target, sizeof(target) - 1) > 0 && text_after(target, path);
    const char *paths[] = {is_there ? ways[0] : "", ways[1], path};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        struct stat status;
        int fd = stat(paths[i], &status) == 0 && S_ISREG(status.st_mode)
                     ? open(paths[i], O_RDONLY | O_CLOEXEC)
                     : -1;
        if (fd >= 0)
            return fd;
    }
    return -1;
}

static bool read_binary(struct binary *binary) {
    /* Shared, since a private mapping would show the breakpoints of other tracers. */
    size_t size = (size_t)binary->status.st_size;
    void *data = mmap(NULL, size, PROT_READ, MAP_SHARED, binary->fd, 0);
    if (data == MAP_FAILED)
        return false;
    binary->mapping.bytes = (struct span){data, size};
    const GElf_Ehdr *header = &binary->file.header;
    if (elf_file_open(binary->mapping.bytes, &binary->file, NULL) < 0 ||
        header->e_machine != EM_X86_64 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        unwinder_new(binary->mapping.bytes, &binary->unwinder, NULL) < 0)
        return false;
    int r = sites_find(&binary->file, binary->unwinder, &binary->sites);
    binary->is_checker = r == -EPERM || strstr(binary->path, "/" HEAP_VALGRIND_PREFIX);
    if (r < 0 || binary->sites.count == 0) {
        vector_cleanup(&binary->sites);
        fd_cleanup(&binary->fd);
    }
    return true;
}

struct binary *binaries_open(struct binaries *binaries, uint32_t process_id, const char *path,
                             uint64_t start, uint64_t end) {
    AUTO(fd) int fd = *path == '/' ? open_file(process_id, path, start, end) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    VECTOR_EACH (known, &binaries->list)
        if (file_is_same(&(*known)->status, &status) &&
            (*known)->status.st_size == status.st_size &&
            timespec_to_ns((*known)->status.st_mtim) == timespec_to_ns(status.st_mtim))
            return *known;
    AUTO(binary) struct binary *binary = malloc(sizeof(*binary));
    if (!binary)
        return NULL;
    *binary = (struct binary){status, strdup(path), .fd = MOVE_FD(fd)};
    return binary->path && read_binary(binary) && vector_push(&binaries->list, binary) == 0
               ? MOVE(binary)
               : NULL;
}

uint64_t binary_find_bias(const struct binary *binary, uint64_t start, uint64_t end,
                          uint64_t offset) {
    GElf_Phdr segment;
    for (size_t i = 0; elf_file_next_segment(&binary->file, &i, &segment);)
        if (segment.p_offset < offset + (end - start) &&
            offset < segment.p_offset + segment.p_filesz)
            return start - offset + segment.p_offset - segment.p_vaddr;
    return start - offset;
}

int binaries_visit_libraries(const char *program, library_visitor *visit, void *context) {
    AUTO(buffer) struct buffer text = {0};
    /* The loader only lists, and runs none of the program. */
    if (image_kind_of(program) != IMAGE_STATIC)
        process_capture((char *[]){OWN_LOADER, "--list", (char *)program, NULL}, STDOUT_FILENO,
                        &text);
    int r = buffer_sink(&text, (struct span){"", 1});
    /* Each line is "\tNAME => PATH (0xADDRESS)", or has only the path. */
    for (char *rest = (char *)text.data, *line; r == 0 && (line = strsep(&rest, "\n"));) {
        char *arrow = strstr(line, " => "), *end = strrchr(line, '(');
        char path[PATH_MAX];
        if (!end || end - line < 2)
            continue;
        end[-1] = '\0';
        r = realpath(arrow ? arrow + 4 : line + 1, path) ? visit(context, path) : 0;
    }
    return r;
}
