#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "libs/base/cleanup.h"
#include "libs/base/flags.h"
#include "libs/base/log.h"
#include "libs/base/text.h"
#include "libs/base/version.h"
#include "libs/local/path_settings.h"

static const struct command *const groups[] = {
    build_commands,       run_commands,           cache_commands,         why_commands,
    audit_commands,       archive_commands,       store_commands,         trace_record_commands,
    trace_commands,       trace_profile_commands, trace_summary_commands, trace_build_commands,
    trace_event_commands, symbolize_commands,     heap_run_commands,      heap_query_commands,
    heap_commands,        gpu_commands,           gpu_blob_commands,      gpu_run_commands,
    doctor_commands,      gateway_commands,       service_commands};

/* The arguments after the command's words, or NULL if they start otherwise. */
static char **after_name(const char *name, char **arguments) {
    for (; *arguments; arguments++) {
        name = **arguments ? text_after(name, *arguments) : NULL;
        if (!name || (*name && *name++ != ' '))
            return NULL;
        if (!*name)
            return arguments + 1;
    }
    return NULL;
}

static void print_usage(FILE *out) {
    fputs("usage: kiln COMMAND [FLAG...]\n\n"
          "Makes builds fast, and tells where the rest of their time and memory goes.\n\n"
          "  kiln build -- make -j8\n"
          "  kiln cache why\n"
          "  kiln up\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
        for (const struct command *command = groups[i]; command->name; command++)
            fprintf(out, "  %-15s %s\n", command->name, command->summary);
    fputs("\n`kiln COMMAND --help` lists a command's flags. To name the cache in a build's "
          "own settings, see `kiln-cc --help`.\n",
          out);
}

static int run(const struct command *command, char **arguments) {
    struct options options = {.services.gateway_url = rpc_own_variable(NULL, "KILN_GATEWAY")};
    const struct flag flags[] = {
        {"", FLAG_BARE_TABLE, (void *)(command->flags ?: &(const struct flag){0}), NULL, NULL},
        {"dir", FLAG_TEXT, &options.services.dir, "DIR",
         "State and sockets. Default: ~/.cache/kiln."},
        {"json", FLAG_SWITCH, command->reports ? &options.json : NULL, NULL,
         "Print the answer's proto message as JSON."},
        {0},
    };
    char program[64];
    snprintf(program, sizeof(program), "kiln %s", command->name);
    AUTO(memory)
    char **operands = command->usage ? flags_take_operands(flags, arguments) : NULL;
    options.operands = operands;
    char help[2048];
    snprintf(help, sizeof(help), "%s%s%s", command->summary, command->usage ? "\n\n" : "",
             command->usage ?: "");
    int status = flags_handle(program, help, flags, arguments);
    if (status >= 0)
        return status;

    log_configure("kiln", LOG_LEVEL_ERROR, LOG_FORMAT_TEXT);
    struct error err = {0};
    int r = command->usage && !operands ? -ENOMEM : command->run(&options, &err);
    if (r >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        r = error_wrap(&err, negative_errno(), "write to standard output");
    if (r < 0)
        fprintf(stderr, "%s: %s\n", program, error_text(&err, r));
    return r < 0 ? EXIT_FAILURE : r;
}

int main(int argc, char **argv) {
    path_settings_make_absolute();
    for (size_t i = 0; i < ARRAY_SIZE(groups) && argc > 1; i++) {
        for (const struct command *command = groups[i]; command->name; command++) {
            char **arguments = after_name(command->name, argv + 1);
            if (arguments)
                return run(command, arguments);
        }
    }
    static const char *const help[] = {"--help", "-h", "help", NULL};
    if (argc > 1 && text_matches_any(argv[argc - 1], help)) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        puts("kiln " KILN_VERSION);
        return EXIT_SUCCESS;
    }
    if (argc > 1)
        fprintf(stderr, "kiln: no such command: %s%s%s\n", argv[1], argc > 2 ? " " : "",
                argc > 2 ? argv[2] : "");
    print_usage(stderr);
    return 2;
}
