#include "services/cache/launcher/step.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/build_log/session.h"
#include "services/cache/action/layout.h"
#include "services/cache/launcher/added_settings.h"
#include "services/cache/launcher/carried_settings.h"
#include "services/cache/launcher/nesting.h"
#include "services/cache/launcher/redirection.h"
#include "services/cache/launcher/tree_delivery.h"
#include "services/cache/observer/inherited.h"
#include "services/cache/observer/step_link.h"

void step_cleanup(struct step *step) {
    buffer_cleanup(&step->rules);
    buffer_cleanup(&step->hidden_variables);
    buffer_cleanup(&step->settings);
}

char **step_parse_flags(char **arguments, struct buffer *storage, struct step_rule *ret) {
    *ret = (struct step_rule){.index = SIZE_MAX};
    for (; *arguments && arguments[1] && strcmp(*arguments, "--env") == 0; arguments += 2) {
        ret->has_env = true;
        if (*arguments[1])
            buffer_append(storage, arguments[1], strlen(arguments[1]) + 1);
    }
    ret->env = buffer_span(storage);
    bool has_command = *arguments && strcmp(*arguments, "--") == 0 && arguments[1];
    return has_command && !storage->failed ? arguments + 1 : NULL;
}

/* --- Its variables. */

static bool is_listed(struct span names, const char *entry) {
    for (const char *name = NULL; (name = strings_next(names, name));)
        if (*(text_after(entry, name) ?: "") == '=')
            return true;
    return false;
}

static bool is_setting(const char *entry) {
    return text_after(entry, "KILN_");
}

static void hide_unlisted(struct step *step, struct executable *tool) {
    struct buffer *hidden = &step->hidden_variables;
    buffer_append(hidden, tool->hidden_variables.data, tool->hidden_variables.size);
    for (char **entry = environ; *entry; entry++) {
        if (is_listed(step->rule.env, *entry))
            continue;
        buffer_append(hidden, *entry, strcspn(*entry, "="));
        buffer_append(hidden, "", 1);
    }
    tool->hidden_variables = buffer_span(hidden);
}

void step_declare(struct step *step, const struct step_rule *declaration,
                  const char *build_directory, const char *program, struct executable *tool) {
    tool->hidden_variables = added_settings_names();
    if (build_directory && (declaration || program))
        step_rules_read(build_directory, &step->rules);
    if (declaration)
        step->rule = *declaration;
    else if (step->rules.size > 0 &&
             step_rules_match(buffer_span(&step->rules), program, tool->argv, &step->rule))
        step_rules_note_match(build_directory, step->rule.index);
    else
        return;
    step->is_declared = true;
    carried_settings_add();
    tool->hidden_variables = added_settings_names();
    if (step->rule.has_env)
        hide_unlisted(step, tool);
}

/* --- Its key. */

/* A pipe may stay open for as long as the build, and its text is not waited for. */
static void peek_at_input(struct context *context) {
    struct stat status;
    if (fstat(STDIN_FILENO, &status) < 0 || S_ISFIFO(status.st_mode) ||
        !standard_input_peek(&context->input))
        return;
    context->query.input = buffer_span(&context->input.text);
}

/* A step can tell which descriptors are open, and examine or map a file that one leads to. */
static void describe_descriptors(const struct context *context, struct buffer *entry) {
    struct inherited inherited;
    entry->failed |= inherited_collect(&inherited) < 0;
    for (size_t i = 0; i < inherited.count; i++) {
        const struct stamp *stamp = &inherited.stamps[i];
        int fd = inherited.fds[i];
        if (fd == STDIN_FILENO && context->input.is_keyed)
            continue;
        buffer_printf(entry, ", descriptor %d %d", fd, isatty(fd));
        if (S_ISREG(stamp->mode) && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
            buffer_printf(entry, " of %" PRIu64 " %" PRId64 " at %jd", stamp->inode,
                          stamp->ctime_ns, (intmax_t)lseek(fd, 0, SEEK_CUR));
    }
}

/* Inside a step, the descriptor may be a pipe that stands for a file. */
static void examine_stream(int fd, struct real_stream *ret) {
    fstat(fd, &ret->status);
    ret->told_offset = lseek(fd, 0, SEEK_CUR);
    ret->offset = fcntl(fd, F_GETFL) & O_APPEND ? ret->status.st_size : ret->told_offset;
    if (S_ISFIFO(ret->status.st_mode))
        step_link_ask(STEP_EXAMINE_STREAM, (uint64_t)fd, ret, sizeof(*ret));
}

static void add_to_key(const struct step *step, struct context *context) {
    struct buffer *key = &context->command;
    AUTO(buffer) struct buffer entry = {0};
    /* Root may read and write what others may not, and the remap changes its compiles. */
    buffer_printf(&entry, "step=input %d, root %d, remap %d %s, variables%s",
                  context->input.is_keyed, geteuid() == 0, text_is_on(getenv("KILN_REMAP")),
                  getenv("KILN_ROOT") ?: "", step->rule.has_env ? ":" : "");
    for (const char *name = NULL; (name = strings_next(step->rule.env, name));)
        buffer_printf(&entry, " %s", name);
    /* A program may write other bytes to a file, and ask where in it they go. */
    for (int i = 0; i < STREAM_COUNT; i++) {
        const struct real_stream *stream = &step->options.streams[i];
        if (S_ISREG(stream->status.st_mode))
            buffer_printf(&entry, ", file %d %d", i, !context->streams_merged && !stream->offset);
    }
    /* A step that goes over its directory can tell its own output from an empty file. */
    char output[PATH_MAX];
    if (!context->streams_merged && S_ISREG(step->options.streams[0].status.st_mode) &&
        realpath("/proc/self/fd/1", output) && path_below(output, context->directory))
        buffer_printf(&entry, ", stdout %s", output);
    describe_descriptors(context, &entry);
    key->failed |= entry.failed;
    if (!key->failed)
        buffer_put_string(key, (const char *)entry.data);
    context->query.command = buffer_span(key);
    context->query.operand = NULL;
}

enum reason step_build_context(struct step *step, const struct executable *tool,
                               const struct command *command, struct context *context) {
    /* The daemon gets what the step sees, and the settings for the shared store. */
    AUTO(buffer) struct buffer entries = {0};
    for (char **entry = environ; *entry; entry++)
        if (!step->rule.has_env || is_listed(step->rule.env, *entry) || is_setting(*entry))
            buffer_append(&entries, entry, sizeof(*entry));
    buffer_append(&entries, &(char *){NULL}, sizeof(char *));
    if (entries.failed || step->hidden_variables.failed)
        return REASON_TOO_LARGE;
    char **whole = environ;
    environ = (char **)entries.data;
    enum reason reason = context_build(tool, command, context);
    environ = whole;
    if (reason)
        return reason;
    peek_at_input(context);
    for (int i = 0; i < STREAM_COUNT; i++)
        examine_stream(i + 1, &step->options.streams[i]);
    add_to_key(step, context);
    step->id = query_step_id(&context->query);
    step->options.confinement = (struct confinement){context->directory, step->rule.outputs};
    return context->command.failed ? REASON_TOO_LARGE : REASON_NONE;
}

/* --- Its run. */

static void encode_outer_steps(const struct step *step, struct buffer *out) {
    struct span outer = nesting_get() ? nesting_get()->outer_steps : span_of_text("");
    buffer_put_number(out, outer.size + sizeof(step->id));
    buffer_append(out, outer.data, outer.size);
    buffer_append(out, &step->id, sizeof(step->id));
}

static void encode_settings(const struct step *step, const char *kiln_dir,
                            const char *build_directory, struct buffer *out) {
    char entry[PATH_MAX];
    out->size = 0;
    buffer_put_string(out, kiln_dir);
    encode_outer_steps(step, out);
    if (build_directory && path_format(entry, BUILD_DIR_VARIABLE "=%s", build_directory) == 0)
        buffer_put_string(out, entry);
    for (char **setting = environ; *setting; setting++)
        if (is_setting(*setting))
            buffer_put_string(out, *setting);
}

int step_prepare_run(struct step *step, const char *kiln_dir, const char *build_directory) {
    char *directory = step->scratch_directory;
    uint64_t id = (uint64_t)clock_monotonic_ns() << 22 | (uint64_t)getpid();
    if (path_format(directory, "%s/" STAGING_DIR, kiln_dir) < 0 ||
        path_format(step->tree_path, "%s/tree-%" PRIx64, directory, id) < 0 ||
        path_format(step->undo_path, "%s/undo-%" PRIx64, directory, id) < 0)
        return -ENAMETOOLONG;
    int r = directory_create(AT_FDCWD, directory, 0700);
    if (r < 0)
        return r;
    encode_settings(step, kiln_dir, build_directory, &step->settings);
    struct step_options *options = &step->options;
    options->has_variable_list = step->rule.has_env;
    size_t size = STREAM_COUNT * sizeof(struct read_count);
    options->read_counts =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (options->read_counts == MAP_FAILED)
        return -ENOMEM;
    options->scratch_directory = directory;
    options->variables = step->rule.env;
    options->tree_path = step->tree_path;
    options->undo_path = step->undo_path;
    options->rules = buffer_span(&step->rules);
    options->own_rule = step->rule.index;
    options->settings = buffer_span(&step->settings);
    return step->settings.failed ? -ENOMEM : 0;
}

/* The daemon sweeps that directory, so in time the step gets another try. */
static int hindrance_path(const struct context *context, const char *kiln_dir, char *ret) {
    struct checksum parts[] = {
        checksum_of(buffer_span(&context->command)),
        checksum_of((struct span){context->directory, strlen(context->directory)}),
    };
    struct checksum name = checksum_of((struct span){parts, sizeof(parts)});
    uint64_t number;
    memcpy(&number, name.bytes, sizeof(number));
    return path_format(ret, "%s/" STAGING_DIR "/hindered-%" PRIx64, kiln_dir, number);
}

void step_note_hindrance(const struct context *context, const char *kiln_dir) {
    char path[PATH_MAX];
    if (hindrance_path(context, kiln_dir, path) == 0)
        mknod(path, S_IFREG | 0600, 0);
}

bool step_was_hindered(const struct context *context, const char *kiln_dir) {
    char path[PATH_MAX];
    return hindrance_path(context, kiln_dir, path) == 0 && access(path, F_OK) == 0;
}

void step_resume_build(const struct step *step, const struct executable *tool) {
    if (!step->is_declared || nesting_get())
        return;
    executable_hide_variables(tool);
    redirection_resume(tool->path, tool->argv);
}

int step_undo(const struct step *step) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, step->undo_path, 0);
    AUTO(tree) struct tree tree = {0};
    if (fd < 0 || tree_read(fd, &tree) < 0)
        return -ENOENT;
    step_link_tell(STEP_RUN_BEGINS);
    int r = tree_deliver(&tree, fd, true);
    step_link_tell(STEP_RUN_ENDS);
    return r;
}

void step_remove_files(const struct step *step) {
    if (!step->is_declared)
        return;
    unlink(step->tree_path);
    unlink(step->undo_path);
}
