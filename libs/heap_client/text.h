/* Profiles as text for people, written to the caller's stream. The runner's report files and the
 * commands of `kiln heap` share it. */
#pragma once

#include <stdio.h>

#include "libs/client/pages.h"
#include "libs/heap_client/messages.h"

/* "12.0 MiB ± 1.5 MiB", or without the error if there is none. */
struct estimate {
    char text[64];
};
struct estimate estimate_of(uint64_t bytes, uint64_t error_bytes);

void print_profile(const HEAP(Profile) * profile, FILE *out);
/* With its stacks, unless they have nothing by that measure. */
void print_process(const HEAP(Process) * process, HEAP(Measure) measure, FILE *out);
void print_refusals(const HEAP(Process) * process, FILE *out);
void print_frames(HEAP(Frame) *const *frames, size_t count, FILE *out);

/* For the pages of a TopResponse. */
struct top_printer {
    FILE *out;
    HEAP(Measure) measure;
    uint32_t process_count;
    uint32_t shown_count;
};
page_reader print_top_page;
