#include "libs/symbols/debug_files.h"

#include <dwarf.h>
#include <zlib.h>

#include "libs/base/cleanup.h"
#include "libs/base/mapping.h"
#include "libs/base/text.h"
#include "libs/symbols/debug_info.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"

struct candidate {
    char path[PATH_MAX];
    struct mapping mapping;
    struct elf_file file;
};

static void candidate_cleanup(struct candidate *candidate) {
    elf_file_cleanup(&candidate->file);
    mapping_cleanup(&candidate->mapping);
}

/* Opens DIRECTORY/MIDDLE/NAME, or an absolute NAME, if it has this build id. */
static bool try_path(struct candidate *candidate, const char *directory, const char *middle,
                     const char *name, const struct build_id *id) {
    candidate_cleanup(candidate);
    return (*name == '/'
                ? path_format(candidate->path, "%s", name)
                : path_format(candidate->path, "%s/%s/%s", directory, middle, name)) == 0 &&
           mapping_of_path(candidate->path, &candidate->mapping) == 0 &&
           elf_file_open(candidate->mapping.bytes, &candidate->file, NULL) == 0 &&
           (!id || strcmp(elf_file_build_id(&candidate->file).text, id->text) == 0);
}

static const char *directory_at(const struct debug_search *search, size_t index) {
    return index < search->directory_count    ? search->directories[index]
           : index == search->directory_count ? SYSTEM_DIRECTORY
                                              : NULL;
}

static bool find_by_id(const struct debug_search *search, const struct build_id *id,
                       struct candidate *ret) {
    char name[PATH_MAX];
    path_format(name, "%.2s/%s.debug", id->text, id->text + 2);
    for (size_t i = 0; *id->text && directory_at(search, i); i++)
        if (try_path(ret, directory_at(search, i), ".build-id", name, id))
            return true;
    return false;
}

static bool find_by_link(const struct debug_search *search, const char *home,
                         const struct elf_file *binary, struct candidate *ret) {
    struct cursor in = cursor_over(elf_file_section(binary, ".gnu_debuglink").bytes);
    const char *name = cursor_text(&in);
    cursor_take(&in, -(strlen(name) + 1) % 4);
    uint64_t sum = cursor_fixed(&in, 4);
    struct build_id id = elf_file_build_id(binary);
    /* Beside it, in .debug, and then at the top of each directory and under its own path there. */
    for (size_t i = 0; !in.failed && (i < 2 || directory_at(search, i / 2 - 1)); i++) {
        const char *directory = i < 2 ? home : directory_at(search, i / 2 - 1);
        if (try_path(ret, directory,
                     i == 1  ? ".debug"
                     : i % 2 ? home
                             : ".",
                     name, &id) &&
            (*id.text || crc32_z(0, ret->file.bytes.data, ret->file.bytes.size) == sum) &&
            elf_file_has_dwarf(&ret->file))
            return true;
    }
    return false;
}

struct build_id debug_supplement_of(const struct elf_file *file, const char **ret_path) {
    struct cursor in = cursor_over(elf_file_section(file, ".gnu_debugaltlink").bytes);
    const char *path = cursor_text(&in);
    if (ret_path)
        *ret_path = path;
    return build_id_of_bytes(cursor_take(&in, in.rest.size));
}

static void find_home(const char *path, char *ret) {
    if (!realpath(path, ret) || !path_go_up(ret))
        path_format(ret, ".");
}

static int visit_supplement(const struct debug_search *search, const char *path,
                            const struct elf_file *debug, struct error *err) {
    const char *name;
    struct build_id id = debug_supplement_of(debug, &name);
    char home[PATH_MAX];
    find_home(path, home);
    AUTO(candidate) struct candidate found = {0};
    if (*id.text && (try_path(&found, home, ".", name, &id) || find_by_id(search, &id, &found)))
        return search->visit(search->context, found.path, err);
    return 0;
}

static bool find_split_unit(const struct debug_search *search, const char *home, Dwarf_Die *root,
                            struct candidate *ret) {
    const char *name = die_text(root, DW_AT_dwo_name, DW_AT_GNU_dwo_name);
    if (!name)
        return false;
    bool is_found = try_path(ret, die_text(root, DW_AT_comp_dir, 0) ?: ".", ".", name, NULL) ||
                    try_path(ret, home, ".", name, NULL) ||
                    try_path(ret, home, ".", path_basename(name), NULL);
    for (size_t i = 0; !is_found && i < search->directory_count; i++)
        is_found = try_path(ret, search->directories[i], ".", path_basename(name), NULL);
    return is_found;
}

static int visit_split_units(const struct debug_search *search, const char *path, const char *home,
                             const struct elf_file *debug, struct error *err) {
    /* Skeletons keep their addresses there. This spares most other files the unpacking. */
    if (!elf_file_section(debug, ".debug_addr").handle &&
        !elf_file_section(debug, ".zdebug_addr").handle)
        return 0;
    char package[PATH_MAX];
    AUTO(candidate) struct candidate found = {0};
    if (path_format(package, "%s.dwp", path) == 0 && try_path(&found, ".", ".", package, NULL))
        return search->visit(search->context, found.path, err);
    AUTO(debug_info) struct debug_info info = {0};
    int r = debug_info_load(debug, &info, err) ?: debug_info_open(&info, NULL, err);
    for (struct unit unit = {0}; r == 0 && (r = debug_info_next(&info, &unit, err)) > 0;)
        r = unit.type == DW_UT_skeleton && find_split_unit(search, home, &unit.root, &found)
                ? search->visit(search->context, found.path, err)
                : 0;
    return r;
}

int debug_files_find(const char *path, const struct elf_file *binary,
                     const struct debug_search *search, struct error *err) {
    char home[PATH_MAX];
    find_home(path, home);
    struct build_id id = elf_file_build_id(binary);
    AUTO(candidate) struct candidate separate = {0};
    bool is_separate = !elf_file_has_dwarf(binary);
    if (is_separate && !find_by_id(search, &id, &separate) &&
        !find_by_link(search, home, binary, &separate))
        return 0;
    const struct elf_file *debug = is_separate ? &separate.file : binary;
    return (is_separate ? search->visit(search->context, separate.path, err) : 0)
               ?: visit_supplement(search, is_separate ? separate.path : path, debug, err)
                      ?: visit_split_units(search, path, home, debug, err);
}
