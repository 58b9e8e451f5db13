/* What the fuzzer does with an input. Each aborts on a fault that the sanitizers would not see. */
#pragma once

#include "services/trace/sources/source.h"

/* The program that all recordings are of. */
void recording_set_binary(const char *path);
/* Imports it, reads the run back, and queries that. With a format, it takes no file of another. */
void fuzz_recording(struct span input, const struct format *format);
void fuzz_tables(struct span input);

void fuzz_binary(struct span input);
void fuzz_call_frames(struct span input);
void fuzz_name(struct span input);
