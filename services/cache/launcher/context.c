#include "services/cache/launcher/context.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

/* Patterns for NAME=VALUE. */

/* They change only how diagnostics look. */
static const char *const terminal_variables[] = {
    "TERM=*",       "TERM_URLS=*", "TERMINFO*",  "COLORTERM=*", "COLUMNS=*",
    "GCC_COLORS=*", "GCC_URLS=*",  "NO_COLOR=*", NULL,
};

/* All that gcc, clang, the assembler, the C library and its loader read. */
static const char *const toolchain_variables[] = {
    "PATH=*",
    "LD_*",
    "GLIBC_TUNABLES=*",
    "POSIXLY_CORRECT=*",
    "LANG*",
    "LC_*",
    "LOCPATH=*",
    "NLSPATH=*",
    "GCONV_PATH=*",
    "OUTPUT_CHARSET=*",
    "CPATH=*",
    "C_INCLUDE_PATH=*",
    "CPLUS_INCLUDE_PATH=*",
    "OBJC*",
    "GCC_*",
    "G++_*",
    "BINUTILS_ROOT=*",
    "COLLECT_*",
    "COMPILER_PATH=*",
    "LIBRARY_PATH=*",
    "LPATH=*",
    "DEPENDENCIES_OUTPUT=*",
    "SUNPRO_DEPENDENCIES=*",
    "SOURCE_DATE_EPOCH=*",
    "BUILD_PATH_PREFIX_MAP=*",
    "CXX_MODULE_MAPPER=*",
    "GNUTARGET=*",
    "CC_*",
    "CCC_*",
    "CLANG_*",
    "LLVM_*",
    "FORCE_CLANG_*",
    "AS_SECURE_LOG_FILE=*",
    "RC_DEBUG_*",
    "SDKROOT=*",
    "DEVELOPER_DIR=*",
    "MACOSX_*",
    "IPHONEOS_*",
    "TVOS_*",
    "WATCHOS_*",
    "SCE_*",
    "ROCM_PATH=*",
    "HIP_*",
    "INCLUDE=*",
    "EXTERNAL_INCLUDE=*",
    "VCINSTALLDIR=*",
    "VCToolsInstallDir=*",
    NULL,
};

/* Shells and make change them from one run of the same build to the next. */
static const char *const volatile_variables[] = {
    "_=*",         "OLDPWD=*",   "SHLVL=*",           "MAKEFLAGS=*", "MFLAGS=*",
    "MAKELEVEL=*", "MAKE_TERM*", "CARGO_MAKEFLAGS=*", NULL,
};

/* Order does not count, since shells shuffle the environment. */
static void checksum_mix(struct checksum *sum, struct span item) {
    struct checksum part = checksum_of(item);
    uint64_t words[2][2];
    memcpy(words[0], sum->bytes, sizeof(words[0]));
    memcpy(words[1], part.bytes, sizeof(words[1]));
    uint64_t mixed[2] = {words[0][0] + words[1][0], words[0][1] + words[1][1]};
    memcpy(sum->bytes, mixed, sizeof(mixed));
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void add_environment(struct context *context) {
    struct checksum *conditions = context->query.conditions.values;
    char *storage[32];
    AUTO(buffer) struct buffer keyed = BUFFER_ON(storage);
    for (char **entry = environ; *entry; entry++) {
        struct span text = {*entry, strlen(*entry)};
        if (!text_matches_any(*entry, volatile_variables))
            checksum_mix(&conditions[CONDITION_ENVIRONMENT], text);
        if (text_matches_any(*entry, terminal_variables))
            checksum_mix(&conditions[CONDITION_TERMINAL], text);
        else if (text_matches_any(*entry, toolchain_variables))
            buffer_append(&keyed, entry, sizeof(*entry));
    }
    const char *preload = getenv("LD_PRELOAD");
    if (preload && *preload)
        context->relevant |= 1U << CONDITION_ENVIRONMENT;

    char **entries = (char **)keyed.data;
    size_t count = keyed.size / sizeof(char *);
    qsort(entries, count, sizeof(char *), compare_strings);
    for (size_t i = 0; i < count; i++)
        buffer_put_string(&context->command, entries[i]);
    context->command.failed |= keyed.failed;
}

/* Compilers put $PWD into debug information if it leads to the working directory. */
static const char *spelled_directory(const char *directory) {
    const char *pwd = getenv("PWD");
    struct stat spelled;
    struct stat real;
    if (!pwd || pwd[0] != '/' || strcmp(pwd, directory) == 0 || stat(pwd, &spelled) < 0 ||
        stat(".", &real) < 0 || !file_is_same(&spelled, &real))
        return directory;
    return pwd;
}

static bool add_streams(struct context *context) {
    struct stat status[STREAM_COUNT];
    /* gcc fits its diagnostics to the width of the terminal on its standard input. */
    struct winsize input = {0};
    unsigned traits[2 + 2 * STREAM_COUNT] = {0};
    for (int i = 0; i < STREAM_COUNT; i++) {
        struct stream_context *stream = &context->streams[i];
        if (fstat(i + 1, &status[i]) < 0)
            return false;
        stream->is_terminal =
            S_ISCHR(status[i].st_mode) && ioctl(i + 1, TIOCGWINSZ, &stream->size) == 0;
        if (stream->is_terminal)
            ioctl(STDIN_FILENO, TIOCGWINSZ, &input);
        traits[2 + 2 * i] = stream->is_terminal;
        traits[3 + 2 * i] = stream->size.ws_col;
    }
    context->streams_merged = file_is_same(&status[0], &status[1]);
    traits[0] = context->streams_merged;
    traits[1] = input.ws_col;
    checksum_mix(&context->query.conditions.values[CONDITION_TERMINAL],
                 (struct span){traits, sizeof(traits)});
    return true;
}

enum reason context_build(const struct tool *tool, struct context *context) {
    if (!add_streams(context))
        return REASON_STANDARD_STREAM;
    if (!getcwd(context->directory, sizeof(context->directory)) || context->directory[0] != '/' ||
        view_of_self(&context->query.view) < 0)
        return REASON_CANNOT_OBSERVE;
    context->umask = umask(0);
    umask(context->umask);
    checksum_mix(&context->query.conditions.values[CONDITION_UMASK],
                 (struct span){&context->umask, sizeof(context->umask)});

    context->command = BUFFER_ON(context->command_storage);
    struct buffer *command = &context->command;
    buffer_put_string(command, tool->path);
    buffer_put_string(command, context->directory);
    buffer_put_string(command, spelled_directory(context->directory));
    for (char **argument = tool->argv; *argument; argument++)
        buffer_put_string(command, *argument);
    buffer_put_number(command, 0); /* no string is that short, so this ends the arguments */
    add_environment(context);
    context->query.command = buffer_span(command);
    return command->failed ? REASON_TOO_LARGE : REASON_NONE;
}

void context_cleanup(struct context *context) {
    buffer_cleanup(&context->command);
}
