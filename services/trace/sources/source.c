#include "services/trace/sources/source.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/trace/run/finish.h"
#include "services/trace/sources/rustc_parts.h"
#include "services/trace/sources/unpacker.h"
#include "services/trace/sources/xray.h"

enum {
    HEAD_BYTES = 64 * 1024,
    /* Such as UTF-16 in gzip. */
    MAX_LAYERS = 3,
};

static const struct format *const formats[] = {
    &build_log_format,     &perf_format,        &probes_format,
    &self_profile_format,  &xray_basic_format,  &xray_fdr_format,
    &summary_table_format, &perf_script_format, &chrome_format,
};
static const char *const content_names[] = {"", "events", "samples", "a table"};

void sources_cleanup(struct sources *sources) {
    logged_build_cleanup(&sources->build);
}

int source_add_compile(struct source *source, struct compile compile) {
    struct run *run = &source->draft->run;
    if (source->nest) {
        compile.command = source->nest->command + 1;
        compile.name = run->commands.items[source->nest->command].name;
    }
    return vector_push(&run->compiles, compile);
}

int source_damaged(const struct source *source, uint64_t offset, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    return error_set(source->draft->err, -EINVAL, "at byte %" PRIu64 ": %s", offset, cause);
}

int source_cut_off(struct source *source, uint64_t offset) {
    source->cut_offset = source->is_cut ? source->cut_offset : offset;
    source->is_cut = true;
    return 0;
}

int64_t source_find_binary(struct source *source, const struct binary_request *wanted) {
    struct draft *draft = source->draft;
    struct draft_binary *same_name = NULL;
    for (size_t i = 0; i < draft->binaries.count; i++) {
        struct draft_binary *binary = draft->binaries.items[i];
        bool has_name =
            binary->is_given && strcmp(binary->message.name, path_basename(wanted->path)) == 0;
        if (*wanted->build_id
                ? binary->index && build_id_matches(wanted->build_id, binary->message.build_id)
                : has_name) {
            binary->is_used = true;
            return (int64_t)i;
        }
        same_name = has_name ? binary : same_name;
    }
    if (same_name)
        return error_set(draft->err, -EINVAL,
                         "%s is not the binary that was recorded: its build id is %s, not %s",
                         same_name->message.name,
                         *same_name->message.build_id ? same_name->message.build_id : "missing",
                         wanted->build_id);
    struct found_binary found = {.build_id = wanted->build_id};
    const struct import_host *host = &draft->host;
    int r = host->find_binary ? host->find_binary(host->context, wanted, &found, draft->err) : 0;
    found.name = wanted->path;
    return r < 0 ? r : draft_add_binary(draft, &found);
}

static int refuse_unknown(const struct source *source, struct span head) {
    if (head.size == 0)
        return error_set(source->draft->err, -EINVAL, "the file is empty");
    if (elf_is_magic(head))
        return source_damaged(source, 0, "a binary, not a recording; name it with --binary");
    return source_damaged(source, 0,
                          "no XRay log, perf.data, text of `perf script`, trace-event JSON, "
                          "log of kiln-probe or of a build, self-profile of rustc or table of "
                          "`summarize` starts like this");
}

static int read_plain(struct source *source) {
    struct input *input = source->input;
    struct span head = input_peek(input, HEAD_BYTES);
    if (head.size >= 3 && memcmp(head.data, "\xef\xbb\xbf", 3) == 0) {
        input_skip(input, 3);
        head = input_peek(input, 1);
    }
    head.size = head.size < HEAD_BYTES ? head.size : HEAD_BYTES;
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        bool may_nest = formats[i] == &self_profile_format || formats[i] == &chrome_format;
        if (!formats[i]->recognizes(head) || (source->nest && !may_nest))
            continue;
        struct sources *all = source->all;
        if (all->content && all->content != formats[i]->content)
            return error_set(source->draft->err, -EINVAL,
                             "one run cannot have both %s and %s; import them apart",
                             content_names[formats[i]->content], content_names[all->content]);
        all->content = formats[i]->content;
        draft_source(source->draft)->format = (char *)formats[i]->name;
        int r = formats[i]->read(source);
        if (r == 0)
            input_discard(input, UINT64_MAX);
        draft_source(source->draft)->size_bytes = input->offset;
        return r;
    }
    return refuse_unknown(source, head);
}

static int read_layer(struct source *source, struct input *input, int depth) {
    AUTO(unpacker) struct unpacker unpacker = {0};
    source->input = input;
    int r = depth < MAX_LAYERS ? unpacker_open(input, &unpacker) : 0;
    if (r >= 0)
        r = r > 0 ? read_layer(source, &unpacker.output, depth + 1) : read_plain(source);
    if (r == 0 && unpacker.is_cut)
        source_cut_off(source, unpacker.output.offset);
    if (r == -EINVAL && unpacker.is_cut && input_peek(&unpacker.output, 1).size == 0 &&
        unpacker.output.offset == 0)
        source_damaged(source, input->offset, "the compressed file is cut off before any content");
    source->input = NULL;
    if (input->result < 0)
        return error_set(source->draft->err, input->result, "%s", input->error.message);
    return r;
}

/* A compiler that is killed leaves a broken profile, and that must not cost the build. */
static int read_nested(struct sources *sources, uint64_t command_id, struct input *input) {
    struct draft *draft = sources->draft;
    if (!sources->build.message)
        return error_set(draft->err, -EINVAL,
                         "a file with a `command_id` must follow a build's log");
    struct nest nest;
    struct source source = {sources, draft, .nest = &nest};
    int r = build_find_nest(draft, &sources->build, command_id, &nest);
    if (r > 0 && (r = draft_begin_source(draft, "profile")) == 0) {
        draft_source(draft)->name = draft_copy(
            draft,
            span_of_text(run_text(&draft->run, draft->run.commands.items[nest.command].name)));
        if ((r = read_layer(&source, input, 0)) == -EINVAL && input->result == 0) {
            draft_warn_of_source(draft, "its profile is damaged: %.500s",
                                 error_text(draft->err, r));
            r = error_set(draft->err, 0, "%s", "");
        }
        draft_forget_source(draft);
    }
    if (r == 0)
        input_discard(input, UINT64_MAX);
    return r ?: input->result;
}

int sources_read(struct sources *sources, const char *name, struct source_hints hints,
                 struct input *input) {
    struct draft *draft = sources->draft;
    if (hints.command_id)
        return read_nested(sources, hints.command_id, input);
    struct source source = {sources, draft, .hints = hints};
    int r = draft_begin_source(draft, name);
    if (r < 0)
        return r;
    if ((r = read_layer(&source, input, 0)) < 0)
        return error_wrap(draft->err, r, "%s", draft_source(draft)->name);
    if (source.is_cut)
        draft_warn_of_source(draft, "is cut off; it was read up to byte %" PRIu64,
                             source.cut_offset);
    return 0;
}

static void warn_of_binaries(struct draft *draft) {
    VECTOR_EACH (entry, &draft->binaries) {
        const struct draft_binary *binary = *entry;
        const char *name = binary->message.name;
        if (binary->is_given && !binary->is_used)
            draft_warn(draft, "%s: nothing in the recordings is of this binary", name);
        if (binary->index && binary->index->facts.missing_file_count > 0)
            draft_warn(draft, "%s: files of its debug info are missing (.dwo, .dwp or dwz's): %u",
                       name, binary->index->facts.missing_file_count);
    }
}

int sources_finish(struct sources *sources, int events_fd) {
    struct draft *draft = sources->draft;
    if (draft->sources.count == 0)
        return error_set(draft->err, -EINVAL, "the import has no file");
    int r = xray_check_pairing(sources)
                ?: sources->build.message          ? build_add_events(draft, &sources->build)
               : sources->content == CONTENT_TABLE ? rustc_parts_add_table(draft)
                                                   : 0;
    if (r < 0)
        return r;
    warn_of_binaries(draft);
    if ((r = draft_finish(draft, events_fd)) < 0)
        return r;
    if (draft->summary.total_events + draft->summary.total_samples + draft->run.items.count == 0)
        draft_warn(draft, "there are no %s in it",
                   sources->content == CONTENT_TABLE ? "rows" : content_names[sources->content]);
    if (sources->may_lack_short_calls)
        xray_warn_of_short_calls(draft);
    return 0;
}
