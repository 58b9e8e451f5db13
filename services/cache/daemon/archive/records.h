/* The content of an archive: records, each of which is a head and then that many bytes. The file
 * around them is described in cli/archive/archive_file.h.
 *
 *     Kind       Key                Id                     Bytes
 *     artifact   its SHA-256        its checksum           an output or a text
 *     entry      the shared key     its result's checksum  as in remote/remote_entry.h
 *     contents   see contents_key   the step's entry's id  a `struct record_name` for each entry
 *                                                          and each contents inside the step
 *     end        zero               zero                   none
 *
 * An artifact is there once, before the first entry that names it. The contents of a step that must
 * stay on its machine have the id zero. Structs are written as they lie in memory. */
#pragma once

#include "libs/base/checksum.h"
#include "libs/base/digest.h"

enum {
    ARCHIVE_VERSION = 1,
    /* Of a record that is no artifact, since it is held in memory. */
    MAX_RECORD_BYTES = 32 << 20,
};

/* These numbers are stored. */
enum record_kind {
    RECORD_ARTIFACT = 1,
    RECORD_ENTRY,
    RECORD_CONTENTS,
    RECORD_END,
};

struct record_name {
    struct digest key;
    struct checksum id;
};

struct record_head {
    uint64_t kind;
    uint64_t size;
    struct record_name name;
};

_Static_assert(sizeof(struct record_head) == 64, "a head has no padding");

/* For the step with that query_step_id. */
static inline struct digest contents_key(uint64_t step_id) {
    struct digest key = {{0}};
    memcpy(key.bytes, &step_id, sizeof(step_id));
    return key;
}
