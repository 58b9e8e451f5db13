/* A module is a run of sections: an id, a size, and the bytes. Only custom ones have names. */
#include <errno.h>

#include "services/cache/tools/formats/section.h"

enum {
    CUSTOM_SECTION = 0,
};

int wasm_has_section(struct span file, section_test *test, const void *context) {
    static const char magic_and_version[8] = {0, 'a', 's', 'm', 1};
    struct cursor in = cursor_over(file);
    if (!span_equal(cursor_take(&in, 8), (struct span){magic_and_version, 8}))
        return -ENOEXEC;
    bool is_object = false;
    bool is_found = false;
    while (in.rest.size > 0) {
        uint64_t id = cursor_fixed(&in, 1);
        struct cursor content = cursor_over(cursor_take(&in, cursor_number(&in)));
        struct section section = {0};
        if (id == CUSTOM_SECTION)
            section_set_name(&section, cursor_take(&content, cursor_number(&content)));
        if (in.failed || content.failed)
            return -ENOEXEC;
        section.bytes = content.rest;
        is_object |= strcmp(section.name, "linking") == 0;
        is_found = is_found || test(context, &section);
    }
    return is_object ? is_found : -ENOEXEC;
}
