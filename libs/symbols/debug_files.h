/* Finds the files of this machine that hold a binary's debug info, where gdb would look. */
#pragma once

#include "libs/symbols/elf_file.h"

/* A negative result ends the search, and is passed on. */
typedef int debug_file_visitor(void *context, const char *path, struct error *err);

struct debug_search {
    const char *const *directories; /* like /usr/lib/debug, which is searched last */
    size_t directory_count;
    debug_file_visitor *visit;
    void *context;
};

/* Visits the separate debug file (by build id or .gnu_debuglink), dwz's supplement, and the .dwp
 * package or else the .dwo files. What is missing, or belongs to another build, is left out. */
int debug_files_find(const char *path, const struct elf_file *binary,
                     const struct debug_search *search, struct error *err);

/* The build id of the supplement that dwz made for it, and its path unless `ret_path` is NULL. */
struct build_id debug_supplement_of(const struct elf_file *file, const char **ret_path);
