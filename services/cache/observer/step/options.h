/* What a step's observer is told beyond struct recorder_options. */
#pragma once

#include "services/cache/action/read_count.h"
#include "services/cache/action/tree.h"

/* What `kiln cache why` blames. */
#define NEEDS_FILE_FOR_STREAM "it needs a file for stdout or stderr"

struct real_stream {
    struct stat status;
    int64_t offset;      /* in a file, at which the step's text begins */
    int64_t told_offset; /* that is another while a file for appending has not been written */
};

struct step_options {
    /* The variables that it sees, if it has a list; else it depends on all. */
    bool has_variable_list;
    struct span variables;
    struct confinement confinement;
    struct real_stream streams[2];  /* the launcher's own stdout and stderr */
    struct read_count *read_counts; /* for each of them; that of stderr if they are one file */

    /* New files for the observer to write. The first gets the step's tree, and the second a tree
     * that takes its changes back. That one is written if the step has to run again unobserved, or
     * if `wants_undo`, and only if it can be had. */
    const char *tree_path;
    const char *undo_path;
    bool wants_undo;
    const char *scratch_directory; /* for the old content of the files that it changes */

    /* For the launchers inside it. */
    struct span rules;    /* of step_rules.h */
    size_t own_rule;      /* the index of the one that it has matched, or SIZE_MAX */
    struct span settings; /* as in the answer to a greeting: see step_link.h */
};
