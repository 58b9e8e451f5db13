#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/process.h"
#include "libs/base/text.h"
#include "libs/base/vector.h"
#include "services/trace/probe/recording.h"

enum {
    STATUS_OWN_FAILURE = 125,
    DEFAULT_BUFFER_BYTES = 32 << 20,
    MAX_BUFFER_BYTES = 1 << 30,
};

#ifdef __x86_64__
static const bool is_x86_64 = true;
#else
static const bool is_x86_64 = false;
#endif

static const char summary[] =
    "Logs the calls of a program's functions with eBPF uprobes, without rebuilding it. It follows\n"
    "a command after \"--\" with all its descendants, or the threads of a process that runs.\n"
    "It needs root, or CAP_BPF and CAP_PERFMON, or CAP_SYS_ADMIN.\n"
    "\n"
    "  kiln-probe -o calls.log -- ./server --port 8080\n"
    "  kiln-probe -o calls.log --function 'shop::*' --binary build/libshop.so -- ./test.sh\n"
    "  kiln-probe -o calls.log --function 'parse_*' --pid 4242 --duration-secs 10\n"
    "\n"
    "The status is the command's, or 128 plus the signal that killed it; 125 if kiln-probe\n"
    "failed, 126 if the command cannot run, and 127 if it was not found.";

/* Returns the status to exit with, or -1 to go on. */
static int parse(char **arguments, struct recording_options *options) {
    const struct flag own[] = {
        {"o", FLAG_TEXT, &options->log_path, "LOG", "Where to write the log."},
        {"binary", FLAG_TEXT, &options->binary_path, "ELF",
         "The program or shared library to probe. Default: that of the command or process."},
        {"debug-dir", FLAG_LIST, &options->debug_dirs, "DIR",
         "Look for a separate debug file here, before /usr/lib/debug. May be repeated."},
        {"function", FLAG_LIST, &options->globs, "GLOB",
         "A symbol, mangled or not, or a path such as shop::Bag::*. May be repeated. Default: "
         "all."},
        {"buffer-size", FLAG_SIZE, &options->buffer_bytes, "SIZE",
         "The room for events in the kernel, up to 1G. Default: 32M."},
        {"pid", FLAG_NUMBER, &options->process_id, "PID",
         "Attach to this process, until it ends or kiln-probe is interrupted."},
        {"duration-secs", FLAG_NUMBER, &options->duration_secs, "N",
         "With --pid, stop after this long."},
        {"single-links", FLAG_SWITCH, &options->wants_single_links, NULL,
         "Attach each probe by itself, as on kernels before 6.6."},
        {0},
    };
    const struct flag flags[] = {{"", FLAG_BARE_TABLE, (void *)own, NULL, NULL}, {0}};
    char **end = arguments;
    while (*end && strcmp(*end, "--") != 0)
        end++;
    if (*end && end[1])
        options->command = end + 1;
    *end = NULL;
    int status = flags_handle("kiln-probe", summary, flags, arguments);
    return status > 0 ? STATUS_OWN_FAILURE : status;
}

static const char *find_mistake(const struct recording_options *options) {
    if (!options->log_path)
        return "name the log with -o";
    if (!options->command == !options->process_id)
        return "give either a command after \"--\", or --pid";
    if (options->command && options->duration_secs)
        return "--duration-secs goes only with --pid";
    if (options->buffer_bytes > MAX_BUFFER_BYTES)
        return "--buffer-size can be at most 1G";
    return NULL;
}

static int run(struct recording_options options) {
    const char *mistake = find_mistake(&options);
    if (mistake) {
        fprintf(stderr, "kiln-probe: %s; see `kiln-probe --help`\n", mistake);
        return STATUS_OWN_FAILURE;
    }
    if (!is_x86_64) {
        fprintf(stderr, "kiln-probe: probes work only on x86-64\n");
        return STATUS_OWN_FAILURE;
    }
    struct error err = {0};
    char program[PATH_MAX];
    int r = options.command ? process_find_program(options.command[0], program, &err) : 0;
    if (r < 0) {
        fprintf(stderr, "kiln-probe: %s\n", err.message);
        return process_status_of_error(r);
    }
    if (options.command && !options.binary_path)
        options.binary_path = program;
    if ((r = recording_run(&options, &err)) >= 0)
        return r;
    fprintf(stderr, "kiln-probe: %s\n", error_text(&err, r));
    return STATUS_OWN_FAILURE;
}

int main(int argc, char **argv) {
    struct recording_options options = {.buffer_bytes = DEFAULT_BUFFER_BYTES};
    int status = parse(argv + (argc > 0), &options);
    if (status < 0)
        status = run(options);
    vector_cleanup(&options.debug_dirs);
    vector_cleanup(&options.globs);
    return status;
}
