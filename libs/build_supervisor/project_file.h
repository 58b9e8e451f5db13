/* A project's kiln.yaml, which docs/build.md describes.
 *
 * A rule loosens the cache's promise, so the reader guesses nothing: a key that it does not know, a
 * key that comes twice and a value of the wrong kind are all mistakes. */
#pragma once

#include <limits.h>

#include "libs/base/buffer.h"
#include "libs/base/error.h"
#include "libs/base/vector.h"

/* Zero is none. AUTO(project_file) releases one. */
struct project_file {
    char path[PATH_MAX]; /* empty if there is no file */
    bool remaps;
    struct buffer rules; /* as in libs/build_log/step_rules.h */
    /* For each rule. */
    VECTOR(struct rule_origin {
        size_t line;
        char *pattern;
    }) origins;
};
void project_file_cleanup(struct project_file *file);

/* Reads the one in `directory`, or else the nearest above it within the repository. The message of
 * a mistake starts with the file and the line. */
int project_file_load(struct project_file *file, const char *directory, struct error *err);
