#include "libs/symbols/elf_file.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "libs/base/cleanup.h"

struct build_id build_id_of_bytes(struct span bytes) {
    struct build_id id = {""};
    for (size_t i = 0; i < bytes.size && i < MAX_BUILD_ID_BYTES; i++)
        snprintf(id.text + 2 * i, 3, "%02x", ((const uint8_t *)bytes.data)[i]);
    return id;
}

struct build_id build_id_of_notes(struct span notes) {
    for (struct cursor in = cursor_over(notes); !in.failed;) {
        Elf32_Nhdr note;
        cursor_copy(&in, &note, sizeof(note));
        struct span name = cursor_take(&in, (note.n_namesz + UINT64_C(3)) / 4 * 4);
        struct span content = cursor_take(&in, note.n_descsz);
        if (note.n_type == NT_GNU_BUILD_ID && span_equal(name, (struct span){"GNU", 4}))
            return build_id_of_bytes(content);
        cursor_take(&in, -note.n_descsz % 4);
    }
    return (struct build_id){""};
}

bool build_id_matches(const char *recorded, const char *actual) {
    enum {
        PERF_LENGTH = 40
    };
    size_t length = strnlen(actual, PERF_LENGTH);
    return length > 0 && strncmp(recorded, actual, length) == 0 &&
           (length == PERF_LENGTH || !recorded[length + strspn(recorded + length, "0")]);
}

bool elf_is_magic(struct span bytes) {
    return bytes.size >= EI_NIDENT && memcmp(bytes.data, ELFMAG, SELFMAG) == 0;
}

static void start_libelf(void) {
    elf_version(EV_CURRENT);
}

int elf_file_open(struct span bytes, struct elf_file *ret, struct error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    if (!elf_is_magic(bytes))
        return error_set(err, -EINVAL, "not an ELF file");
    if (((const uint8_t *)bytes.data)[EI_DATA] != ELFDATA2LSB)
        return error_set(err, -EINVAL, "an ELF file that is not little-endian");
    AUTO(elf_file)
    struct elf_file file = {bytes, .elf = elf_memory((char *)bytes.data, bytes.size)};
    if (!file.elf || !gelf_getehdr(file.elf, &file.header))
        return error_set(err, -EINVAL, "a damaged ELF header at byte 0: %s", elf_errmsg(-1));
    const GElf_Ehdr *header = &file.header;
    if (cursor_at(cursor_at(bytes, header->e_shoff).rest,
                  (uint64_t)header->e_shnum * header->e_shentsize)
            .failed ||
        header->e_shoff > bytes.size)
        return error_set(err, -EINVAL,
                         "an ELF file that is cut off at byte %zu, before the end of its table of "
                         "sections at byte %" PRIu64,
                         bytes.size, header->e_shoff);
    elf_getshdrstrndx(file.elf, &file.names_index);
    *ret = file;
    file.elf = NULL;
    return 0;
}

void elf_file_cleanup(struct elf_file *file) {
    elf_end(MOVE(file->elf));
}

bool elf_file_next(const struct elf_file *file, struct elf_section *section) {
    section->handle = elf_nextscn(file->elf, section->handle);
    if (!section->handle || !gelf_getshdr(section->handle, &section->header))
        return false;
    const GElf_Shdr *header = &section->header;
    section->name = elf_strptr(file->elf, file->names_index, header->sh_name) ?: "";
    struct cursor in = cursor_at(file->bytes, header->sh_offset);
    section->bytes = cursor_take(&in, header->sh_type == SHT_NOBITS ? 0 : header->sh_size);
    return true;
}

struct elf_section elf_file_section(const struct elf_file *file, const char *name) {
    for (struct elf_section section = {0}; elf_file_next(file, &section);)
        if (strcmp(section.name, name) == 0)
            return section;
    return (struct elf_section){0};
}

struct build_id elf_file_build_id(const struct elf_file *file) {
    struct build_id id = {""};
    for (struct elf_section section = {0}; !*id.text && elf_file_next(file, &section);)
        if (section.header.sh_type == SHT_NOTE)
            id = build_id_of_notes(section.bytes);
    return id;
}

bool elf_file_has_code(const struct elf_file *file) {
    for (struct elf_section section = {0}; elf_file_next(file, &section);)
        if ((section.header.sh_flags & SHF_EXECINSTR) && section.bytes.size > 0)
            return true;
    return false;
}

bool elf_file_has_dwarf(const struct elf_file *file) {
    return elf_file_section(file, ".debug_info").bytes.size > 0 ||
           elf_file_section(file, ".zdebug_info").bytes.size > 0;
}

uint64_t elf_file_code_bytes(const struct elf_file *file) {
    uint64_t bytes = 0;
    for (struct elf_section section = {0}; elf_file_next(file, &section);)
        bytes += section.header.sh_flags & SHF_EXECINSTR ? section.header.sh_size : 0;
    return bytes;
}

bool elf_file_next_segment(const struct elf_file *file, size_t *index, GElf_Phdr *ret) {
    while (*index < file->header.e_phnum && gelf_getphdr(file->elf, (int)(*index)++, ret))
        if (ret->p_type == PT_LOAD && (ret->p_flags & PF_X))
            return true;
    return false;
}
