/* What the heap commands share: the choice of a view, and profiles as text. */
#pragma once

#include "cli/client.h"
#include "kiln/heap/v1/heap.rpc.h"
#include "libs/base/time_id.h"

#define HEAP(name) Kiln__Heap__V1__##name
#define HEAP_INIT(NAME) KILN__HEAP__V1__##NAME##__INIT
#define HEAP_ENUM(TYPE, NAME) KILN__HEAP__V1__##TYPE##__##TYPE##_##NAME

/* Which processes, and by what. */
extern const struct flag view_flags[];
/* As those flags say. */
HEAP(View) view_of_flags(uint32_t default_depth);

/* The only operand, or "latest". */
int find_profile_operand(const struct options *options, char **ret, struct error *err);

uint64_t stack_bytes(const HEAP(Stack) * stack, HEAP(Measure) measure);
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

/* Into a struct export_file. */
page_reader write_export_page;

/* Sends a file of EXPORT_FORMAT_KILN. Returns 1 if the service had it already. */
int import_profile(struct rpc_client *client, int fd, struct time_id *ret, struct error *err);
