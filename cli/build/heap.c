#include "cli/build/heap.h"

#include "cli/heap/client.h"

enum {
    DEPTH = 3,
    MAX_FUNCTION_BYTES = 48,
};

struct printer {
    FILE *out;
    uint32_t limit;
    uint64_t resident_bytes;
};

/* Without its parameters. */
static void print_function(const char *function, FILE *out) {
    const char *anonymous = text_after(function, "(anonymous namespace)::");
    function = anonymous ?: function;
    size_t length = strcspn(function, "(");
    char name[MAX_FUNCTION_BYTES + 1];
    snprintf(name, sizeof(name), "%.*s", (int)length, function);
    print_short_name(name, out);
    fputs(length > MAX_FUNCTION_BYTES ? "..." : "", out);
}

static void print_stacks(const struct printer *printer, const HEAP(Process) * process) {
    size_t heap = 0, mapped = 0;
    for (uint32_t row = 0; row < printer->limit; row++) {
        uint64_t heap_bytes = heap < process->n_stacks ? process->stacks[heap]->peak_bytes : 0;
        uint64_t mapped_bytes =
            mapped < process->n_mapped_stacks ? process->mapped_stacks[mapped]->peak_bytes : 0;
        if (heap_bytes + mapped_bytes == 0)
            return;
        bool is_mapped = mapped_bytes > heap_bytes;
        const HEAP(Stack) *stack =
            is_mapped ? process->mapped_stacks[mapped++] : process->stacks[heap++];
        fprintf(printer->out, "%24s  %s", quantity_of_bytes(stack->peak_bytes).text,
                is_mapped ? "mmap < " : "");
        for (size_t i = 0; i < stack->n_frames; i++) {
            fputs(i ? " < " : "", printer->out);
            print_function(stack->frames[i]->function, printer->out);
        }
        fputc('\n', printer->out);
    }
}

static int print_page(void *context, const void *page, struct error *err) {
    const struct printer *printer = context;
    const HEAP(TopResponse) *response = page;
    for (size_t i = 0; i < response->n_processes && !response->processes[i]->is_continuation; i++) {
        const HEAP(Process) *process = response->processes[i];
        fprintf(printer->out, "%14s", "");
        print_short_name(path_basename(process->program), printer->out);
        fputs(process->state == HEAP_ENUM(STATE, KILLED) ? ", which was killed: " : ": ",
              printer->out);
        if (process->coverage != HEAP_ENUM(COVERAGE, FULL) && process->n_warnings > 0)
            print_name(process->warnings[0], printer->out);
        else
            fprintf(printer->out, "%s of heap and %s of mappings at their peaks",
                    estimate_of(process->peak_bytes, process->peak_error_bytes).text,
                    quantity_of_bytes(process->mapped_peak_bytes).text);
        fputc('\n', printer->out);
        print_stacks(printer, process);
        if (process->coverage == HEAP_ENUM(COVERAGE, FULL) &&
            process->peak_bytes + process->mapped_peak_bytes < printer->resident_bytes / 2)
            fprintf(printer->out,
                    "%14smost of its resident memory is neither: code, and files that it maps\n",
                    "");
    }
    return 0;
}

void print_heap_of_command(const struct options *options, const char *profile_id,
                           const char *command_id, uint64_t resident_bytes, uint32_t limit,
                           FILE *out) {
    HEAP(View) view = HEAP_INIT(VIEW);
    HEAP(TopRequest) request = HEAP_INIT(TOP_REQUEST);
    view.command_id = (char *)command_id;
    view.measure = HEAP_ENUM(MEASURE, PEAK);
    view.depth = DEPTH;
    request.profile_id = (char *)profile_id;
    request.view = &view;
    request.limit = limit;
    request.process_limit = 1;
    AUTO(rpc_client) struct rpc_client *client = NULL;
    struct error err = {0};
    int r = services_connect(&options->services, "heap", &client, &err);
    if (r == 0)
        r = read_pages(client, kiln_heap_v1_heap_service_top_start, &request.base, print_page,
                       &(struct printer){out, limit, resident_bytes}, &err);
    if (r < 0)
        fprintf(out, "%14sno heap profile: %s\n", "", error_text(&err, r));
    else
        fprintf(out, "%14smore: kiln heap top %s --command-id %s --by peak\n", "", profile_id,
                command_id);
}
