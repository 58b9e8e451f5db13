/* What a run left behind: files, stdout, stderr and its exit status. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/checksum.h"
#include "libs/base/digest.h"
#include "services/cache/action/stamp.h"

enum {
    MAX_OUTPUTS = 512,
    MAX_STREAM_BYTES = 16 << 20,
    /* Below this a copy is as quick as a reflink or a hard link. */
    MIN_LINKED_BYTES = 32 * 1024,
    /* Below this a copy is as quick as taking a spare. */
    MIN_SPARE_BYTES = 256 * 1024,
    STREAM_COUNT = 2, /* stream i is descriptor i + 1 */
    MAX_ARTIFACTS = MAX_OUTPUTS + STREAM_COUNT,
};

/* Bytes in the store. The digest names them; the checksum is verified at each delivery. */
struct artifact {
    uint64_t size;
    struct digest digest;
    struct checksum checksum;
};

/* Whether the file has the artifact's size and checksum. */
bool artifact_is_in(const struct artifact *artifact, int fd);
/* Copies the file `from` to the position of `to`, and checks the bytes that it writes. Returns
 * -EBADMSG if they are not the artifact's. */
int artifact_copy(const struct artifact *artifact, int from, int to);

/* These numbers are stored. */
enum output_flag {
    /* The tool truncates an existing file, and so keeps its mode and hard links. */
    OUTPUT_IN_PLACE = 1 << 0,
    /* `mode` is what the file had in the end, rather than what the tool asked of the umask. */
    OUTPUT_EXACT_MODE = 1 << 1,
    /* An archive: an input too, and likely to be edited again. It is never hard-linked, and never
     * left half written. */
    OUTPUT_EDITED = 1 << 2,
    OUTPUT_DIRECTORY = 1 << 3, /* has no artifact */
    OUTPUT_DEPFILE = 1 << 4,
    OUTPUT_NEW_ARCHIVE = 1 << 5, /* beside OUTPUT_EDITED: there was none before */
    OUTPUT_REMOVED = 1 << 6,     /* by a run that failed. It has no artifact */
    /* Beside OUTPUT_IN_PLACE: a new, empty file, held with flock until all outputs are written. */
    OUTPUT_LOCK = 1 << 7,
    /* The only output of a step, whose path is the step's directory: see tree.h. It has
     * OUTPUT_EDITED too. */
    OUTPUT_TREE = 1 << 8,
    OUTPUT_CONFINED = 1 << 9, /* such a tree keeps to its step's confinement */
};

struct output {
    const char *path; /* absolute, without symbolic links */
    uint32_t mode;
    uint32_t flags;
    struct stamp stamp;       /* as the tool left it; zero once stored */
    struct artifact artifact; /* the daemon fills it in */
};

struct result {
    struct output *outputs;
    size_t output_count;
    struct artifact streams[STREAM_COUNT]; /* an empty one is not in the store */
    uint64_t compile_ns;
    uint64_t inner_rules; /* of a step: the marks of kiln.yaml's rules that matched inside it */
    uint8_t exit_status;
    bool reads_input; /* it read its standard input to the end, rather than not at all */
};

static inline bool output_has_artifact(const struct output *output) {
    return !(output->flags & (OUTPUT_DIRECTORY | OUTPUT_REMOVED));
}

/* Those that are files in the store. `ret` has room for MAX_ARTIFACTS. Returns their number. */
size_t result_list_artifacts(const struct result *result, struct artifact *ret);

void result_encode(const struct result *result, struct buffer *out);
/* `outputs` has room for MAX_OUTPUTS. The paths point into the input. */
void result_decode(struct cursor *in, struct output *outputs, struct result *ret);

/* Whether the run changed what was in its place, so that running it again could give another. */
static inline bool output_is_cumulative(const struct output *output) {
    return (output->flags & (OUTPUT_EDITED | OUTPUT_NEW_ARCHIVE)) == OUTPUT_EDITED;
}
