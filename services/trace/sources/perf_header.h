/* What perf.data says about itself. A file has it in a header and in features after the data; a
 * pipe has it in records. These fill in a perf_file. */
#pragma once

#include "services/trace/sources/perf_file.h"

/* Gives where the records are. `ret_end` stays as it is if the recorder never got to say. */
int perf_header_read(struct perf_file *file, uint64_t *ret_start, uint64_t *ret_end);

int perf_header_add_piped_event(struct perf_file *file, struct span body, uint64_t place);
int perf_header_update_event(struct perf_file *file, struct cursor in);
int perf_header_add_build_id(struct perf_file *file, struct perf_event_header header,
                             struct cursor in);
int perf_header_add_feature(struct perf_file *file, uint64_t feature, struct cursor in);
