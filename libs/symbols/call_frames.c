#include "libs/symbols/call_frames.h"

#include <dwarf.h>

#include "libs/symbols/unwinder.h"

enum {
    FORMAT_BITS = 0x0f,
    BASE_BITS = 0x70,
    /* These bound the work for one entry. */
    MAX_AUGMENTATION_BYTES = 8,
    MAX_ENTRY_BYTES = 1 << 20,
};

uint64_t frame_section_address(const struct frame_section *section, struct cursor *in,
                               uint8_t encoding) {
    uint64_t here = (uintptr_t)in->rest.data - (uintptr_t)section->bytes.data + section->address;
    uint64_t base = (encoding & BASE_BITS) == DW_EH_PE_pcrel ? here : 0;
    switch (encoding & FORMAT_BITS) {
    case DW_EH_PE_absptr:
        return base + cursor_fixed(in, section->address_bytes);
    case DW_EH_PE_uleb128:
        return base + cursor_number(in);
    case DW_EH_PE_sleb128:
        return base + (uint64_t)cursor_signed(in);
    case DW_EH_PE_udata2:
        return base + cursor_fixed(in, 2);
    case DW_EH_PE_sdata2:
        return base + (uint64_t)(int16_t)cursor_fixed(in, 2);
    case DW_EH_PE_udata4:
        return base + cursor_fixed(in, 4);
    case DW_EH_PE_sdata4:
        return base + (uint64_t)(int32_t)cursor_fixed(in, 4);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + cursor_fixed(in, 8);
    default:
        in->failed = true;
        return 0;
    }
}

/* For a file without a table of sections. What follows .eh_frame in its segment is taken too. */
static void find_by_segments(const struct elf_file *file, struct frame_section *section) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type != PT_GNU_EH_FRAME)
            continue;
        struct cursor in = cursor_at(file->bytes, segment.p_offset);
        section->bytes = in.rest;
        section->address = segment.p_vaddr;
        uint8_t encoding = (uint8_t)(cursor_fixed(&in, 4) >> 8);
        section->address = frame_section_address(section, &in, encoding);
        struct cursor at =
            cursor_at(file->bytes, segment.p_offset + section->address - segment.p_vaddr);
        section->bytes = in.failed || at.failed ? (struct span){0} : at.rest;
    }
}

void call_frames_init(struct call_frames *frames, const struct elf_file *file) {
    static const char *const names[] = {".eh_frame", ".debug_frame"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        struct elf_section found = elf_file_section(file, names[i]);
        frames->sections[i] = (struct frame_section){
            found.header.sh_flags & SHF_COMPRESSED ? (struct span){0} : found.bytes,
            found.header.sh_addr, .is_debug = i == 1,
            .address_bytes = file->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8};
    }
    if (file->header.e_shoff == 0)
        find_by_segments(file, &frames->sections[0]);
}

void call_frames_cleanup(struct call_frames *frames) {
    for (size_t i = 0; i < ARRAY_SIZE(frames->sections); i++)
        vector_cleanup(&frames->sections[i].places);
}

/* A CIE or an FDE. */
struct record {
    struct cursor body;
    bool is_common;
    uint64_t common_offset;
    uint64_t next_offset;
};

/* Returns false at the section's end. */
static bool read_record(const struct frame_section *section, uint64_t offset, struct record *ret) {
    struct cursor in = cursor_at(section->bytes, offset);
    uint64_t size = cursor_fixed(&in, 4);
    size_t width = size == UINT32_MAX ? 8 : 4;
    size = width == 8 ? cursor_fixed(&in, 8) : size;
    uint64_t id_offset = section->bytes.size - in.rest.size;
    ret->body = cursor_over(cursor_take(&in, size));
    uint64_t id = cursor_fixed(&ret->body, width);
    ret->body.failed |= size > MAX_ENTRY_BYTES;
    ret->is_common = id == (!section->is_debug ? 0 : width == 8 ? UINT64_MAX : UINT32_MAX);
    ret->common_offset = section->is_debug ? id : id_offset - id;
    ret->next_offset = id_offset + size;
    return size > 0 && !in.failed;
}

static bool read_common(const struct frame_section *section, uint64_t offset,
                        struct frame_entry *ret) {
    struct record record;
    if (!read_record(section, offset, &record) || !record.is_common)
        return false;
    struct cursor *in = &record.body;
    uint64_t version = cursor_fixed(in, 1);
    char letters[MAX_AUGMENTATION_BYTES];
    size_t count = 0;
    while (count < sizeof(letters) && (letters[count] = (char)cursor_fixed(in, 1)))
        count++;
    cursor_take(in, version >= 4 ? 2 : 0); /* the sizes of an address and a segment */
    *ret = (struct frame_entry){section, .has_extras = letters[0] == 'z'};
    ret->code_factor = cursor_number(in);
    ret->data_factor = cursor_signed(in);
    uint64_t return_column = version == 1 ? cursor_fixed(in, 1) : cursor_number(in);
    struct cursor extras = cursor_over(ret->has_extras ? cursor_sized(in) : (struct span){0});
    for (size_t i = ret->has_extras; i < count; i++) {
        if (letters[i] == 'R')
            ret->encoding = (uint8_t)cursor_fixed(&extras, 1);
        else if (letters[i] == 'L')
            cursor_take(&extras, 1);
        else if (letters[i] == 'P')
            frame_section_address(section, &extras, (uint8_t)cursor_fixed(&extras, 1));
        else if (letters[i] == 'S')
            ret->is_signal = true;
        else
            return false;
    }
    ret->common_program = in->rest;
    return !in->failed && !extras.failed && count < sizeof(letters) && return_column == REGISTER_IP;
}

static bool read_entry(const struct frame_section *section, struct record *record,
                       struct frame_entry *ret) {
    struct cursor *in = &record->body;
    if (record->is_common || !read_common(section, record->common_offset, ret))
        return false;
    ret->start = frame_section_address(section, in, ret->encoding);
    ret->end = ret->start + frame_section_address(section, in, ret->encoding & FORMAT_BITS);
    if (ret->has_extras)
        cursor_sized(in);
    ret->program = in->rest;
    return !in->failed && ret->start < ret->end;
}

static int compare_places(const void *a, const void *b) {
    return COMPARE(((const struct frame_place *)a)->start, ((const struct frame_place *)b)->start);
}

/* Out of memory, some are left out. */
static void list_places(struct frame_section *section) {
    struct record record;
    struct frame_entry entry;
    for (uint64_t offset = 0; read_record(section, offset, &record); offset = record.next_offset)
        if (read_entry(section, &record, &entry) &&
            vector_add(&section->places, entry.start, entry.end, offset) < 0)
            break;
    vector_sort(&section->places, compare_places);
    section->is_listed = true;
}

bool call_frames_find(struct call_frames *frames, uint64_t address, struct frame_entry *ret) {
    for (size_t i = 0; i < ARRAY_SIZE(frames->sections); i++) {
        struct frame_section *section = &frames->sections[i];
        if (!section->is_listed)
            list_places(section);
        const struct frame_place *places = section->places.items;
        size_t count = COUNT_LEADING(at, section->places.count, places[at].start <= address);
        struct record record;
        if (count > 0 && address < places[count - 1].end)
            return read_record(section, places[count - 1].offset, &record) &&
                   read_entry(section, &record, ret);
    }
    return false;
}
