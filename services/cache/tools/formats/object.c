#include "services/cache/tools/formats/object.h"

#include <errno.h>

#include "libs/base/cleanup.h"
#include "libs/base/mapping.h"
#include "libs/base/text.h"

int object_bytes_have_section(struct span file, section_test *test, const void *context) {
    static section_search *const formats[] = {elf_has_section, mach_o_has_section, wasm_has_section,
                                              coff_has_section};
    int r = -ENOEXEC;
    for (size_t i = 0; i < ARRAY_SIZE(formats) && r < 0; i++)
        r = formats[i](file, test, context);
    return r;
}

int object_has_section(int fd, section_test *test, const void *context) {
    AUTO(mapping) struct mapping file = {0};
    if (mapping_of_fd(fd, &file) < 0)
        return -ENOEXEC;
    return object_bytes_have_section(file.bytes, test, context);
}

static bool is_named(const void *patterns, const struct section *section) {
    return text_matches_any(section->name, patterns);
}

int object_has_section_named(int fd, const char *const *patterns) {
    return object_has_section(fd, is_named, patterns);
}
