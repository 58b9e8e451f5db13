/* The files that a command read and wrote, in a build's log.
 *
 * A compile reads hundreds of headers, and nearly all of them the next one reads too. So a writer
 * numbers the paths, from 0, in a table of its own.
 *
 *     PATHS   the table's id, the number of the first of these paths, and paths up to the end
 *     FILES   the command's id, the table's id, the daemon's phases, the count and the numbers of
 *             the inputs, the same for the outputs, and remote_wait_ns, which older logs lack
 *
 * A command may have several FILES. Their files add up, and the phases of the last one hold. */
#pragma once

#include "libs/base/string_table.h"
#include "libs/build_log/log.h"

/* Set `id` to what no other table has, and leave the rest zero. AUTO(path_table) releases one. */
struct path_table {
    uint64_t id;
    struct string_table texts;
    struct id_map numbers; /* by id in `texts` */
};
void path_table_cleanup(struct path_table *table);

struct command_files {
    uint64_t command_id;
    struct phases phases;
    /* Paths that each end in NUL. */
    struct span inputs;
    struct span outputs;
    const struct mask *mask; /* of the command's environment, or NULL */
};

/* Appends FILES, after PATHS if any are new. If that does not reach the log, drop the table. */
void build_log_put_files(struct buffer *out, struct path_table *table,
                         const struct command_files *files);
