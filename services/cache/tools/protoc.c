/* protoc [OPTION...] FILE.proto..., and the plugins that are built on its own library. Any other
 * plugin is treated as a wrapper is. */
#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/tools/markers.h"
#include "services/cache/tools/output_allowlist.h"
#include "services/cache/tools/tool.h"

static void parse(struct command *command) {
    for (char *const *at = NULL; !command->source && (at = command_next_operand(command, at));)
        if (text_ends_with(*at, ".proto"))
            command->source = *at;
    command->output = command_value_of_any(command, WORDS("-o", "--descriptor_set_out"));
    command->depfile = command_value_of_any(command, WORDS("--dependency_out"));
    command->is_question = !command_next_operand(command, NULL);
}

/* These read a message from standard input. */
static enum reason refuse_argument(const char *previous, const char *argument) {
    return text_matches_any(argument, WORDS("--encode*", "--decode*")) ? REASON_STANDARD_STREAM
                                                                       : REASON_NONE;
}

/* --- The outputs that a command names. */

static const struct generator {
    const char *option;
    const char *const *suffixes;
} generators[] = {
    {"--cpp_out", WORDS(".pb.cc", ".pb.h")},
    {"--python_out", WORDS("_pb2.py")},
    {"--pyi_out", WORDS("_pb2.pyi")},
    {"--ruby_out", WORDS("_pb.rb")},
    {"--c_out", WORDS(".pb-c.c", ".pb-c.h")},
    {"--grpc_out", WORDS(".grpc.pb.cc", ".grpc.pb.h", "_mock.grpc.pb.h", "_pb2_grpc.py")},
    {"--grpc_python_out", WORDS("_pb2_grpc.py")},
};

/* `name` is the source's path from one of the directories that are searched. */
static void add_generated(const struct command *command, const char *name, struct buffer *out) {
    char stem[PATH_MAX];
    if (*name == '/' || strstr(name, "..") || !path_without_extension(name, stem))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(generators); i++) {
        /* [PARAMETERS:]DIRECTORY */
        const char *value = command_value_of_any(command, WORDS(generators[i].option));
        const char *colon = value ? strchr(value, ':') : NULL;
        char path[PATH_MAX];
        if (!value || path_format(path, "%s/%s", colon ? colon + 1 : value, stem) < 0)
            continue;
        for (const char *const *suffix = generators[i].suffixes; *suffix; suffix++)
            output_allowlist_add_file(path, *suffix, out);
    }
}

static void add_generated_from(const struct command *command, const char *source,
                               struct buffer *out) {
    add_generated(command, source, out);
    for (char *const *at = command->arguments; *at; at++) {
        const char *directory =
            command_option_value(at, "-I") ?: command_option_value(at, "--proto_path");
        const char *rest = directory ? text_after(source, directory) : NULL;
        if (rest)
            add_generated(command, rest + strspn(rest, "/"), out);
    }
}

static void list_outputs(const struct command *command, struct buffer *out) {
    for (char *const *at = NULL; (at = command_next_operand(command, at));)
        if (text_ends_with(*at, ".proto"))
            add_generated_from(command, *at, out);
}

/* Since version 22, a line of its log starts with the time. */
static enum reason refuse_log(const struct input_set *set, const struct result *result,
                              const struct span *streams) {
    return streams_have_any(streams, WORDS("0000 00:00:")) ? REASON_TIME : REASON_NONE;
}

const struct tool protoc_tool = {
    .marks = WORDS("8protobuf8compiler20CommandLineInterface", "Missing output directives."),
    .has_common_name = true,
    .command =
        &(const struct command_rules){
            .parse = parse,
            .options_with_value = WORDS("-I", "-o", "--proto_path", "--descriptor_set_out",
                                        "--dependency_out", "--plugin"),
            .refuse_argument = refuse_argument,
            .has_lines_in_response_files = true,
            .list_outputs = list_outputs,
        },
    .entry.refuse = refuse_log,
    .entry.catalogs = NO_CATALOGS,
};

const struct tool protoc_plugin_tool = {
    .marks = WORDS("8protobuf8compiler10PluginMain", "protoc sent unparseable request"),
    .has_common_name = true,
    .run.is_helper = true,
    .entry.catalogs = NO_CATALOGS,
};
