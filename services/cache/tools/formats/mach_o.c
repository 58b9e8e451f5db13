/* A header, and then commands. That for a segment lists its sections. */
#include <errno.h>

#include "libs/base/text.h"
#include "services/cache/tools/formats/section.h"

#define MAGIC_32 0xfeedfaceU
#define MAGIC_64 0xfeedfacfU

enum {
    TYPE_OBJECT = 1,
    COMMAND_SEGMENT_32 = 0x1,
    COMMAND_SEGMENT_64 = 0x19,
    COMMAND_UUID = 0x1b,
    NAME_BYTES = 16,
};

/* Such a section has a size, but no bytes in the file. */
static bool is_zero_filled(uint64_t flags) {
    uint8_t type = (uint8_t)flags;
    return type == 0x1 || type == 0xc || type == 0x12;
}

static struct section read_section(struct span file, size_t address_bytes, struct cursor *in) {
    /* Where LLVM and gcc keep their intermediate code. */
    static const char *const encoded_segments[] = {"__LLVM", "__GNU_LTO", NULL};
    struct section section = {0};
    section_set_name(&section, cursor_take(in, NAME_BYTES));
    char segment[NAME_BYTES + 1] = "";
    cursor_copy(in, segment, NAME_BYTES);
    section.is_encoded = text_matches_any(segment, encoded_segments);
    cursor_take(in, address_bytes);
    uint64_t size = cursor_fixed(in, address_bytes);
    uint64_t offset = cursor_fixed(in, 4);
    cursor_take(in, 12); /* the alignment, and the relocations */
    uint64_t flags = cursor_fixed(in, 4);
    cursor_take(in, 4 + address_bytes); /* reserved */
    section.bytes = object_part(file, offset, is_zero_filled(flags) ? 0 : size, in);
    return section;
}

static int segment_has_section(struct span file, size_t address_bytes, struct cursor in,
                               section_test *test, const void *context) {
    cursor_take(&in, NAME_BYTES + 4 * address_bytes + 8); /* its place and its protection */
    uint64_t count = cursor_fixed(&in, 4);
    cursor_take(&in, 4);
    for (; count > 0 && !in.failed; count--) {
        struct section section = read_section(file, address_bytes, &in);
        if (!in.failed && test(context, &section))
            return 1;
    }
    return in.failed ? -ENOEXEC : 0;
}

int mach_o_has_section(struct span file, section_test *test, const void *context) {
    struct cursor in = cursor_over(file);
    uint64_t magic = cursor_fixed(&in, 4);
    cursor_take(&in, 8); /* the processor */
    if ((magic != MAGIC_32 && magic != MAGIC_64) || cursor_fixed(&in, 4) != TYPE_OBJECT)
        return -ENOEXEC;
    uint64_t count = cursor_fixed(&in, 4);
    cursor_take(&in, magic == MAGIC_64 ? 12 : 8);
    for (; count > 0; count--) {
        uint64_t command = cursor_fixed(&in, 4);
        /* Its size counts these two fields. One that is too small wraps around, and fails. */
        struct cursor body = cursor_over(cursor_take(&in, cursor_fixed(&in, 4) - 8));
        if (in.failed || command == COMMAND_UUID)
            return -ENOEXEC;
        if (command != COMMAND_SEGMENT_32 && command != COMMAND_SEGMENT_64)
            continue;
        int r =
            segment_has_section(file, command == COMMAND_SEGMENT_64 ? 8 : 4, body, test, context);
        if (r != 0)
            return r;
    }
    return in.failed ? -ENOEXEC : 0;
}
