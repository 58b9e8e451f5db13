/* What a file's bytes tell of how it came about. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum output_kind {
    OUTPUT_KIND_TEXT,
    OUTPUT_KIND_PLAIN,      /* an object, a program or an archive whose strings stand as they are */
    OUTPUT_KIND_OPAQUE,     /* a compiler's own format, or a section in one */
    OUTPUT_KIND_AST,        /* opaque too: a PCH or a module */
    OUTPUT_KIND_MACH_O,     /* opaque too; a linked one has the mtimes of its objects */
    OUTPUT_KIND_DATED,      /* holds the time of the run, or its inputs' mtimes */
    OUTPUT_KIND_COMPRESSED, /* plain, once its compressed sections are unpacked */
};

enum output_kind output_kind_of(int fd);
/* Quicker: looks at no sections, and so calls no object plain. */
enum output_kind output_kind_by_head(int fd);

/* Whether the header of a binary format, such as COFF's, holds a time between those two. */
bool output_has_time(int fd, int64_t first_second, int64_t last_second);

/* By its first bytes. */
bool file_is_precompiled_header(const char *path);
/* An object, a library or a crate's metadata. */
bool file_is_compiled(const char *path);

/* Of the C++ library, by its path. */
bool file_is_standard_header(const char *path);
