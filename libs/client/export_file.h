/* The file that the user has named for a download. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/error.h"

/* Start with `fd` at -1. AUTO(export_file) closes one. */
struct export_file {
    const char *path; /* NULL or "-" for standard output */
    int fd;
};
void export_file_cleanup(struct export_file *file);
bool export_file_is_terminal(const struct export_file *file);
/* It is opened at the first write, so that a mistyped id harms no file. */
int export_file_write(struct export_file *file, struct span bytes, struct error *err);
