/* Builds an index in a process of its own: this program again, with INDEXER_ARGUMENT. A binary that
 * crashes libdw then costs one call, and libdw's memory goes back to the system. */
#pragma once

#include "libs/base/digest.h"
#include "libs/base/mapping.h"
#include "services/trace/storage/storage.h"

#define FILES_AREA "files"
#define INDEXER_ARGUMENT "--be-indexer"

/* From uploaded files. Returns -ENOENT if one is not there, and -EINVAL if they are damaged. */
int indexer_run(struct storage *storage, const struct digest *files, size_t count,
                struct mapping *ret, struct error *err);

/* Brings one uploaded file into memory. */
int indexer_map_file(struct storage *storage, const struct digest *file, struct mapping *ret,
                     struct error *err);

/* Standard input is a file of: the files, each padded to 8 bytes; their sizes; and their number.
 * The index goes to standard output, or the cause of a failure to standard error. */
int indexer_main(void);
