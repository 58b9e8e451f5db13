/* A result in a shared store whose small files come along with it, which saves a round trip.
 *
 * The API leaves it to a server whether it inlines an output file. So the result carries copies in
 * its auxiliary metadata, which a server keeps as it is: "KILNCOPY", the byte 1, and one zstd frame
 * of the sized files. A copy counts only if it has the digest of one of the output files, and those
 * are blobs too. So a server that drops the copies costs time, and nothing else. */
#pragma once

#include "libs/base/vector.h"
#include "libs/reapi/client.h"

struct result_file {
    const char *name;
    struct blob_id id;
    struct span copy; /* empty if there is none */
};

/* Zero is an empty one. AUTO(result_files) releases one. */
struct result_files {
    VECTOR(struct result_file) list;
    RE(ActionResult) *message;
    struct buffer copies;
};

void result_files_cleanup(struct result_files *files);

/* Takes one round trip. The action is named as for reapi_get_result. */
int result_files_get(struct reapi *reapi, const char *const *words, size_t max_count,
                     struct result_files *ret, struct error *err);
/* The blobs must be in the store. The first copies are taken, as far as there is room. */
int result_files_put(struct reapi *reapi, const char *const *words, const struct result_file *files,
                     size_t count, struct error *err);
