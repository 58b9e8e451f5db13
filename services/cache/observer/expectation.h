/* What a recorder wants to hear of a system call once the kernel has made it. */
#pragma once

#include <stddef.h>

struct expectation {
    enum {
        EXPECT_NOTHING,
        EXPECT_ABSENT,
        EXPECT_CHANGE,
        EXPECT_OPENED,  /* a change, of a file that may become an output */
        EXPECT_RENAMED, /* the same */
        EXPECT_LOCKED,  /* of a step: it tries for a lock */
        /* These three are of a step: see step/stream_files.h. */
        EXPECT_OFFSET,
        EXPECT_STATUS,
        EXPECT_EXTENDED_STATUS,
        /* Needs no result: confirm it at any time after the call, the sooner the better. */
        EXPECT_QUIET_DIRECTORY,
    } kind;
    struct path_node *node;
};

#define NO_EXPECTATION ((struct expectation){EXPECT_NOTHING, NULL})
