#include "services/cache/daemon/validate/finalize_entry.h"

#include <fcntl.h>

#include "libs/base/file.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "services/cache/daemon/validate/environment.h"
#include "services/cache/daemon/validate/loader_input.h"
#include "services/cache/daemon/validate/locale.h"
#include "services/cache/tools/failure.h"
#include "services/cache/tools/lookup.h"
#include "services/cache/tools/markers.h"

#define YOUNG_NS (600 * NS_PER_SECOND)

struct finalizer {
    const struct validator *validator;
    const struct record *record;
    struct input_set *set;
    struct file_facts *facts; /* for each input */
    bool *is_done;            /* the same */
    bool reads_c_text;
    const struct input *listing;
    struct cause *cause;
    struct release *release;
};

static bool refuse(const struct finalizer *finalizer, enum reason reason, const char *culprit) {
    *finalizer->cause = cause_of_reason(reason, culprit);
    return false;
}

/* The tool may have listed the directory before such a library came. */
static int refuse_late_library(void *context, int dir_fd, const char *name, int type) {
    const struct finalizer *finalizer = context;
    char path[PATH_MAX];
    struct stamp stamp;
    if (!tools_filter_admits(finalizer->listing->filter, dir_fd, name))
        return 0;
    if (path_format(path, "%s/%s", finalizer->listing->path, name) < 0 ||
        finalizer->validator->disk->look(path, &stamp) < 0)
        return -ESTALE;
    if (stamp_unsettled_ns(&stamp, finalizer->record->start_ns, 0) == 0)
        return 0;
    for (uint32_t i = 0; i < finalizer->set->count; i++)
        if (strcmp(finalizer->set->inputs[i].path, path) == 0)
            return 0;
    return -ESTALE;
}

static bool finalize_input(struct finalizer *finalizer, struct input *input,
                           struct file_facts *facts) {
    const struct validator *validator = finalizer->validator;
    input->stat_proves_unchanged = false;
    input->duplicate_of = 0;
    if (input->kind == INPUT_ABSENT || input->kind == INPUT_DENIED ||
        (input->flags & INPUT_IS_EDITED))
        return true;
    /* The listing comes before the look, which then shows that it is the one the tool read. */
    bool lacks_names = input->kind == INPUT_LISTING && !finalizer->set->is_step;
    if (lacks_names && !listing_read(input, &input->digest))
        return false;
    struct stamp now;
    if (validator->disk->look(input->path, &now) < 0)
        return false;
    finalizer->listing = input;
    if (input->kind == INPUT_LISTING && input->filter)
        return stamp_same_file(&now, &input->stamp) &&
               directory_visit(AT_FDCWD, input->path, refuse_late_library, finalizer) >= 0;
    if (input_is_directory(input) && !lacks_names)
        return stamp_same_file(&now, &input->stamp);
    if (!stamp_equal(&now, &input->stamp))
        return false;
    if (input->kind == INPUT_LOADER_CACHE)
        return loader_input_fill_digest(validator, input);
    if (input->kind != INPUT_FILE)
        return true;
    /* The observer has one for a file whose stamp would not show every change. */
    bool has_first_digest = !digest_equal(&input->digest, &(struct digest){0});
    if (!has_first_digest && toolchain_digests_defer(validator->toolchain, input->path, &now)) {
        input->flags |= INPUT_LACKS_DIGEST;
        input->stat_proves_unchanged = true;
        return true;
    }
    if (metadata_cache_get(validator->metadata, input->path, &now, facts) < 0 ||
        (has_first_digest && !digest_equal(&input->digest, &facts->digest)))
        return false;
    if (has_first_digest &&
        !input_watch_was_left_alone(validator->watch, input->path, finalizer->record->start_ns))
        return false;
    input->digest = facts->digest;
    input->stat_proves_unchanged = facts->stat_proves_unchanged;
    return true;
}

/* An agent sees each expansion of a time macro. Where one may be missing, a search stands in. */
static bool may_tell_time(const struct finalizer *finalizer, unsigned markers) {
    bool may_lack_agent = finalizer->set->relevant & 1U << CONDITION_ENVIRONMENT;
    return finalizer->reads_c_text &&
           ((markers & MARKER_DEPENDENCY) || (may_lack_agent && (markers & MARKER_TIME)));
}

/* Whether the build's next step might change it. A listing must be as near to the run as can be. */
static bool is_builds_own(const struct finalizer *finalizer, const struct input *input) {
    const struct input_set *set = finalizer->set;
    const struct input *present = input->stamp.mode ? input : &set->inputs[input->parent];
    const char *directory = query_directory(&finalizer->record->search.query);
    return input->kind == INPUT_LISTING || !*directory || path_below(input->path, directory) ||
           roots_index_above(&set->roots, input->path) >= 0 ||
           present->stamp.ctime_ns > finalizer->record->start_ns - YOUNG_NS;
}

/* Only those that are the build's own, or all that are left. */
static bool finalize_inputs(struct finalizer *finalizer, bool own) {
    struct input_set *set = finalizer->set;
    const struct disk *disk = finalizer->validator->disk;
    for (uint32_t i = 0; i < set->count; i++) {
        struct input *input = &set->inputs[i];
        if (finalizer->is_done[i] || (own && !is_builds_own(finalizer, input)))
            continue;
        finalizer->is_done[i] = true;
        if (!finalize_input(finalizer, input, &finalizer->facts[i]) ||
            (!(input->flags & INPUT_IS_EDITED) && !structure_input_matches(disk, set, input)))
            return refuse(finalizer, REASON_INPUT_CHANGED, input->path);
        unsigned markers = set->is_step ? 0 : finalizer->facts[i].markers;
        if (may_tell_time(finalizer, markers))
            return refuse(finalizer, REASON_TIME, input->path);
        set->relevant |= markers_conditions_of_file(input->path, markers);
    }
    return true;
}

static int compare_by_digest(const void *a, const void *b, void *context) {
    const struct file_facts *facts = context;
    uint32_t i = *(const uint32_t *)a;
    uint32_t j = *(const uint32_t *)b;
    int order = memcmp(&facts[i].text_digest, &facts[j].text_digest, sizeof(struct digest));
    if (order != 0)
        return order;
    return (i > j) - (i < j);
}

/* Which of a step's files its compilers have included is known only by their names. */
static bool may_be_included(const struct input_set *set, const struct input *input) {
    if (input->kind != INPUT_FILE || (input->flags & INPUT_LACKS_DIGEST))
        return false;
    return !set->is_step ||
           (!(input->flags & INPUT_IS_EDITED) &&
            text_matches_any(strrchr(input->path, '.') ?: "",
                             WORDS(".h*", ".H", ".ipp", ".tpp", ".inc", ".inl", ".cuh")));
}

static int link_duplicates(struct input_set *set, struct file_facts *facts) {
    AUTO(memory) uint32_t *files = calloc(set->count + 1, sizeof(*files));
    if (!files)
        return -ENOMEM;
    size_t count = 0;
    for (uint32_t i = 0; i < set->count; i++)
        if (may_be_included(set, &set->inputs[i]))
            files[count++] = i;
    qsort_r(files, count, sizeof(*files), compare_by_digest, facts);
    for (size_t i = 1; i < count; i++)
        if (digest_equal(&facts[files[i]].text_digest, &facts[files[i - 1]].text_digest))
            set->inputs[files[i]].duplicate_of = files[i - 1];
    set->duplicates = duplicates_checksum(set);
    return 0;
}

/* Gives the kind of each. Returns false if one holds the time. */
static bool inspect_outputs(const struct finalizer *finalizer, const struct result *result,
                            enum output_kind *ret_kinds) {
    int64_t first_second = finalizer->record->start_ns / NS_PER_SECOND - 1;
    int64_t last_second = finalizer->validator->disk->now_ns() / NS_PER_SECOND + 1;
    for (size_t i = 0; i < result->output_count; i++) {
        const char *path = result->outputs[i].path;
        AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
        ret_kinds[i] = output_kind_by_head(fd);
        if (ret_kinds[i] == OUTPUT_KIND_DATED || output_has_time(fd, first_second, last_second))
            return refuse(finalizer, REASON_TIME, path);
    }
    return true;
}

static void drop_ignored_variables(struct input_set *set, const struct finished_run *run) {
    __auto_type ignores = ANY_TOOL(set->tools, entry.ignores_variable);
    for (uint32_t i = 0; ignores && i < set->variable_count;) {
        if (ignores(set->variables[i].name, set, run))
            set->variables[i] = set->variables[--set->variable_count];
        else
            i++;
    }
}

/* Adds the dependencies that the tools' rules know of, and drops those that they rule out. What
 * other code learns of times is up to file_status.h. */
static int apply_rules(const struct finalizer *finalizer, const struct result *result,
                       const enum output_kind *output_kinds, bool has_text, struct arena *arena) {
    struct input_set *set = finalizer->set;
    AUTO(memory) unsigned *markers = calloc(set->count + 1, sizeof(*markers));
    if (!markers)
        return -ENOMEM;
    for (uint32_t i = 0; i < set->count; i++)
        markers[i] = finalizer->facts[i].markers;
    const struct search *search = &finalizer->record->search;
    struct finished_run run = {
        .command = search->query.command,
        .has_blind_flags = !search->path_flag || !*search->path_flag,
        .result = result,
        .streams = finalizer->record->streams,
        .output_kinds = output_kinds,
        .input_markers = markers,
        .open_output = finalizer->release->open_output,
        .context = finalizer->release,
    };
    if (tools_have_refused_flag(set->tools, &run)) {
        run.has_blind_flags = true;
        for (size_t i = 0; i < set->roots.count; i++)
            set->roots.items[i].uses |= ROOT_FLAGS_REFUSED;
    }
    FOR_EACH_TOOL(tool, set->tools) {
        if (tool->entry.count_mtimes)
            tool->entry.count_mtimes(set, &run);
    }
    drop_ignored_variables(set, &run);
    set->relevant |= locale_conditions(set, &run, search->output, has_text);
    return environment_add_printed(search->query.environment, &run, arena, set);
}

static bool has_text_for_people(const struct input_set *set, struct span stream) {
    const char *notice = ANY_TOOL(set->tools, entry.notice_prefix);
    if (!notice)
        return stream.size > 0;
    size_t length = strlen(notice);
    const char *end = (const char *)stream.data + stream.size;
    for (const char *line = stream.data; line < end;) {
        if ((size_t)(end - line) <= length || memcmp(line, notice, length) != 0)
            return true;
        line = (const char *)(memchr(line, '\n', (size_t)(end - line)) ?: end - 1) + 1;
    }
    return false;
}

/* Hosts differ in their locales, and a silent run has made no use of one. */
static int drop_locale(struct input_set *set) {
    AUTO(memory) uint32_t *places = calloc(set->count + 1, sizeof(*places));
    if (!places)
        return -ENOMEM;
    uint32_t count = 0;
    for (uint32_t i = 0; i < set->count; i++) {
        if (set->inputs[i].flags & INPUT_IS_FOR_TEXT)
            continue;
        places[i] = count;
        set->inputs[count] = set->inputs[i];
        set->inputs[count++].parent = places[set->inputs[i].parent];
    }
    set->count = count;
    set->source = places[set->source];
    return 0;
}

/* Whether mtimes count for such a run depends on what is in its inputs. */
static bool has_precompiled_file(const struct finalizer *finalizer, const struct result *result,
                                 const enum output_kind *output_kinds) {
    for (size_t i = 0; i < result->output_count; i++)
        if (output_kinds[i] == OUTPUT_KIND_AST)
            return true;
    for (uint32_t i = 0; i < finalizer->set->count; i++)
        if (finalizer->facts[i].markers & MARKER_AST)
            return true;
    return false;
}

/* Its observer has said all that it depends on, and the user that the time is none of that. */
static bool finalize_step(struct finalizer *finalizer, struct entry *entry) {
    const struct disk *disk = finalizer->validator->disk;
    const struct query *query = &finalizer->record->search.query;
    struct input_set *set = finalizer->set;
    int64_t now_ns = disk->now_ns();
    if (!finalize_inputs(finalizer, true) || !finalizer->release->run(finalizer->release, false) ||
        !finalize_inputs(finalizer, false))
        return false;
    structure_trust_stamps(disk, set, now_ns);
    set->conditions = query->conditions;
    if (link_duplicates(set, finalizer->facts) < 0 ||
        environment_fill_values(query->environment, &entry->arena, set) < 0)
        return refuse(finalizer, REASON_TOO_LARGE, NULL);
    entry->identity = input_set_identity(set);
    return true;
}

bool finalize_entry(const struct validator *validator, const struct record *record,
                    const struct result *result, struct release *release, struct entry *entry,
                    struct cause *ret_cause) {
    struct input_set *set = &entry->inputs;
    const struct query *query = &record->search.query;
    AUTO(memory) struct file_facts *facts = calloc(set->count + 1, sizeof(*facts));
    AUTO(memory) bool *is_done = calloc(set->count + 1, sizeof(*is_done));
    bool reads_c_text = ANY_TOOL(set->tools, entry.reads_c_text);
    struct finalizer finalizer = {validator,          record, set, facts, is_done, reads_c_text,
                                  .cause = ret_cause, release};
    unsigned markers = markers_in(query->command) | markers_in(query->input);
    bool has_text = record->streams[0].size > 0 || has_text_for_people(set, record->streams[1]);
    if (!facts || !is_done || (!has_text && drop_locale(set) < 0))
        return refuse(&finalizer, REASON_TOO_LARGE, NULL);
    if (set->is_step)
        return finalize_step(&finalizer, entry);
    if (result->exit_status && !failure_is_verdict(set, record->streams))
        return refuse(&finalizer, REASON_FAILED, NULL);
    if (may_tell_time(&finalizer, markers))
        return refuse(&finalizer, REASON_TIME, NULL);
    enum reason reason = tools_refuse_entry(set, result, record->streams);
    if (reason)
        return refuse(&finalizer, reason, NULL);
    enum output_kind output_kinds[MAX_OUTPUTS];
    int64_t now_ns = validator->disk->now_ns();
    if (!finalize_inputs(&finalizer, true) || !inspect_outputs(&finalizer, result, output_kinds) ||
        !release->run(release, has_precompiled_file(&finalizer, result, output_kinds)) ||
        !finalize_inputs(&finalizer, false))
        return false;
    structure_trust_stamps(validator->disk, set, now_ns);

    set->relevant |= markers_conditions(markers | markers_in_streams(record->streams));
    if (has_text)
        set->relevant |= 1U << CONDITION_TERMINAL;
    set->conditions = query->conditions;
    if (apply_rules(&finalizer, result, output_kinds, has_text, &entry->arena) < 0 ||
        (reads_c_text && link_duplicates(set, facts) < 0) ||
        environment_fill_values(query->environment, &entry->arena, set) < 0)
        return refuse(&finalizer, REASON_TOO_LARGE, NULL);
    entry->identity = input_set_identity(set);
    return true;
}

struct digest input_set_identity(const struct input_set *set) {
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, (struct span){&set->relevant, sizeof(set->relevant)});
    sha256_add(&hash, (struct span){&set->duplicates, sizeof(set->duplicates)});
    sha256_add(&hash, (struct span){&set->unread_order, sizeof(set->unread_order)});
    sha256_add(&hash, set->comparisons);
    sha256_add(&hash, set->searches);
    for (int i = 0; i < CONDITION_COUNT; i++)
        if (set->relevant & 1U << i)
            sha256_add(&hash, (struct span){&set->conditions.values[i], sizeof(struct checksum)});
    for (uint32_t i = 0; i < set->variable_count; i++)
        sha256_add(&hash, (struct span){&set->variables[i].value, sizeof(struct checksum)});
    for (const struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        const struct stamp *stamp = &input->stamp;
        uint64_t traits[] = {
            input->kind,
            input->kind == INPUT_ABSENT ? 0 : stamp->mode & mode_bits_that_count(input),
            input->kind == INPUT_PROBED ? stamp->size : 0,
            input->flags & INPUT_MTIME_COUNTS ? (uint64_t)stamp->mtime_ns : 0,
            input->flags & INPUT_LACKS_DIGEST ? stamp->inode ^ (uint64_t)stamp->ctime_ns : 0,
        };
        sha256_add(&hash, (struct span){traits, sizeof(traits)});
        sha256_add(&hash, (struct span){input->path, strlen(input->path) + 1});
        sha256_add(&hash, (struct span){&input->digest, sizeof(input->digest)});
        sha256_add(&hash, (struct span){&input->status, sizeof(input->status)});
        if (input->target)
            sha256_add(&hash, (struct span){input->target, strlen(input->target) + 1});
    }
    return sha256_finish(&hash);
}
