/* A call tree in other tools' formats. */
#pragma once

#include "services/heap/queries/call_tree.h"

struct export {
    const struct call_tree *tree;
    enum measure measure;
    const char *command;
    const char *program;
    uint64_t duration_ns;
    span_sink *sink; /* takes pieces of any size */
    void *context;
};

int export_pprof(const struct export *export);
int export_folded(const struct export *export);
/* It loads nothing from outside, and its script takes names only as text. */
int export_flame_graph(const struct export *export);
