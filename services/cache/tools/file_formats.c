#include "services/cache/tools/file_formats.h"

#include <ar.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/tools/formats/object.h"

static uint64_t field_number(const char *field, size_t size) {
    char text[16] = "";
    return strtoull(memcpy(text, field, size), NULL, 10);
}

/* Its header has the time at which it was written. */
static bool is_windows_program(int fd, off_t at) {
    char magic[2];
    return pread(fd, magic, sizeof(magic), at) == sizeof(magic) &&
           memcmp(magic, "MZ", sizeof(magic)) == 0;
}

/* A thin archive holds only its two tables, whose names are slashes. */
static bool has_dated_member(int fd, bool is_thin) {
    struct ar_hdr header;
    for (off_t at = SARMAG; pread(fd, &header, sizeof(header), at) == sizeof(header);) {
        if (field_number(header.ar_date, sizeof(header.ar_date)) != 0 ||
            field_number(header.ar_uid, sizeof(header.ar_uid)) != 0 ||
            field_number(header.ar_gid, sizeof(header.ar_gid)) != 0)
            return true;
        uint64_t size = field_number(header.ar_size, sizeof(header.ar_size));
        bool is_table = header.ar_name[0] == '/' && strchr("/ S", header.ar_name[1]);
        if (!is_thin && !is_table && is_windows_program(fd, at + (off_t)sizeof(header)))
            return true;
        at += (off_t)(sizeof(header) + (is_thin && !is_table ? 0 : size + size % 2));
    }
    return false;
}

/* clang-format off */
static const char *const opaque_sections[] = {
    /* Debug information that is compressed in the old way. */
    ".zdebug*", "__zdebug*",
    /* Intermediate code, modules, and code for a device. */
    ".gnu.lto_*", ".gnu.c++*", ".llvmbc", ".llvm.lto", "__clangast", "clangast", ".llvm.offloading",
    ".nv_fatbin", ".hip_fatbin",
    /* Coverage and profiles, which compress and hash the names of files. */
    "__llvm_cov*", "__llvm_prf*", ".lcov*", ".lprf*",
    NULL,
};
/* clang-format on */

static bool is_opaque(const void *unused, const struct section *section) {
    return section->is_encoded || text_matches_any(section->name, opaque_sections);
}

enum output_kind output_kind_by_head(int fd) {
    char head[4096] = "";
    ssize_t size = pread(fd, head, sizeof(head) - 1, 0);
    bool is_text = size >= 0 && strlen(head) == (size_t)size;
    if (text_after(head, ARMAG) || text_after(head, "!<thin>\n"))
        return has_dated_member(fd, head[2] == 't') ? OUTPUT_KIND_DATED : OUTPUT_KIND_PLAIN;
    if (is_text)
        return OUTPUT_KIND_TEXT;
    if (is_windows_program(fd, 0))
        return OUTPUT_KIND_DATED;
    if (text_after(head, "\xcf\xfa\xed\xfe") || text_after(head, "\xce\xfa\xed\xfe"))
        return OUTPUT_KIND_MACH_O;
    if (text_after(head, "CPCH"))
        return OUTPUT_KIND_AST;
    return strcmp(head, "rust") == 0 ? OUTPUT_KIND_PLAIN : OUTPUT_KIND_OPAQUE;
}

static bool is_compressed(const void *unused, const struct section *section) {
    return section->compression != COMPRESSION_NONE;
}

enum output_kind output_kind_of(int fd) {
    if (object_has_section(fd, is_opaque, NULL) != 0)
        return output_kind_by_head(fd);
    return object_has_section(fd, is_compressed, NULL) == 0 ? OUTPUT_KIND_PLAIN
                                                            : OUTPUT_KIND_COMPRESSED;
}

bool output_has_time(int fd, int64_t first_second, int64_t last_second) {
    uint32_t words[16] = {0};
    if (pread(fd, words, sizeof(words), 0) < 0 || !memchr(words, 0, sizeof(words)))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        uint32_t swapped = __builtin_bswap32(words[i]);
        if ((words[i] >= first_second && words[i] <= last_second) ||
            (swapped >= first_second && swapped <= last_second))
            return true;
    }
    return false;
}

static bool starts_with_any(const char *path, const char *const *magics) {
    char head[16] = "";
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    return fd_read_full(fd, head, sizeof(head) - 1) > 0 && text_matches_any(head, magics);
}

bool file_is_precompiled_header(const char *path) {
    return starts_with_any(path, (const char *[]){"gpch*", "CPCH*", NULL});
}

bool file_is_compiled(const char *path) {
    return starts_with_any(path, (const char *[]){"\177ELF*", "!<arch>\n*", "rust", NULL});
}

bool file_is_standard_header(const char *path) {
    return strstr(path, "/include/c++/");
}
