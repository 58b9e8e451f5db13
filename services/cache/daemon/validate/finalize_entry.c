#include "services/cache/daemon/validate/finalize_entry.h"

#include <fcntl.h>

#include "libs/base/file.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "services/cache/action/crates.h"
#include "services/cache/action/markers.h"
#include "services/cache/daemon/validate/environment.h"
#include "services/cache/daemon/validate/loader_input.h"
#include "services/cache/daemon/validate/output_kind.h"

struct sealing {
    const struct validator *validator;
    const struct record *record;
    struct input_set *set;
    struct file_facts *facts; /* for each input */
    const struct input *listing;
    struct cause *cause;
};

static bool refuse(const struct sealing *sealing, enum reason reason, const char *culprit) {
    *sealing->cause = cause_of_reason(reason, culprit);
    return false;
}

/* rustc may have listed the directory before such a crate came. */
static int refuse_late_crate(void *context, int dir_fd, const char *name, int type) {
    const struct sealing *sealing = context;
    char path[PATH_MAX];
    struct stamp stamp;
    if (!crate_filter_admits(sealing->listing->filter, dir_fd, name))
        return 0;
    if (path_format(path, "%s/%s", sealing->listing->path, name) < 0 ||
        sealing->validator->disk->look(path, &stamp) < 0)
        return -ESTALE;
    if (stamp_unsettled_ns(&stamp, sealing->record->start_ns, 0) == 0)
        return 0;
    for (uint32_t i = 0; i < sealing->set->count; i++)
        if (strcmp(sealing->set->inputs[i].path, path) == 0)
            return 0;
    return -ESTALE;
}

static bool seal_input(struct sealing *sealing, struct input *input, struct file_facts *facts) {
    const struct validator *validator = sealing->validator;
    input->stat_proves_unchanged = false;
    input->twin = 0;
    if (input->kind == INPUT_ABSENT || input->kind == INPUT_DENIED ||
        (input->flags & INPUT_IS_EDITED))
        return true;
    /* The listing comes before the look, which then shows that it is the one the tool read. */
    if (input->kind == INPUT_LISTING && !listing_read(input, &input->digest))
        return false;
    struct stamp now;
    if (validator->disk->look(input->path, &now) < 0)
        return false;
    sealing->listing = input;
    if (input->kind == INPUT_LISTING && input->filter)
        return stamp_same_file(&now, &input->stamp) &&
               directory_visit(AT_FDCWD, input->path, refuse_late_crate, sealing) >= 0;
    if (input->kind == INPUT_DIRECTORY)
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
        !input_watch_was_left_alone(validator->watch, input->path, sealing->record->start_ns))
        return false;
    input->digest = facts->digest;
    input->stat_proves_unchanged = facts->stat_proves_unchanged;
    return true;
}

static bool seal_inputs(struct sealing *sealing) {
    struct input_set *set = sealing->set;
    const struct disk *disk = sealing->validator->disk;
    int64_t now_ns = disk->now_ns();
    for (uint32_t i = 0; i < set->count; i++) {
        struct input *input = &set->inputs[i];
        if (!seal_input(sealing, input, &sealing->facts[i]) ||
            (!(input->flags & INPUT_IS_EDITED) && !structure_input_matches(disk, set, input)))
            return refuse(sealing, REASON_INPUT_CHANGED, input->path);
        unsigned markers = sealing->facts[i].markers;
        if (((markers & MARKER_TIME) && (set->traits & TRAIT_C)) ||
            ((markers & MARKER_ACCESS_TEST) && (input->flags & INPUT_IS_SCRIPT)))
            return refuse(sealing, REASON_TIME, input->path);
        /* Words such as "=native" mean nothing in Rust. */
        if (!text_ends_with(input->path, ".rs"))
            set->relevant |= markers_conditions(markers);
    }
    structure_trust_stamps(disk, set, now_ns);
    return true;
}

static int compare_by_digest(const void *a, const void *b, void *context) {
    const struct file_facts *facts = context;
    uint32_t i = *(const uint32_t *)a;
    uint32_t j = *(const uint32_t *)b;
    return memcmp(&facts[i].text_digest, &facts[j].text_digest, sizeof(struct digest))
               ?: (i > j) - (i < j);
}

static int link_twins(struct input_set *set, struct file_facts *facts) {
    AUTO(memory) uint32_t *files = calloc(set->count + 1, sizeof(*files));
    if (!files)
        return -ENOMEM;
    size_t count = 0;
    for (uint32_t i = 0; i < set->count; i++)
        if (set->inputs[i].kind == INPUT_FILE && !(set->inputs[i].flags & INPUT_LACKS_DIGEST))
            files[count++] = i;
    qsort_r(files, count, sizeof(*files), compare_by_digest, facts);
    for (size_t i = 1; i < count; i++)
        if (digest_equal(&facts[files[i]].text_digest, &facts[files[i - 1]].text_digest))
            set->inputs[files[i]].twin = files[i - 1];
    set->twins = twins_describe(set);
    return 0;
}

/* A PCH holds the mtimes of its sources, and clang checks them at each use. A module holds none.
 * Under -gmodules either is an ELF file, and only the name tells. */
static bool is_clang_pch(const struct input_set *set, bool is_clang_ast, const char *path) {
    return (set->traits & TRAIT_CLANG) &&
           (text_ends_with(path, ".pch") || text_ends_with(path, ".gch") || strstr(path, ".gch/") ||
            (is_clang_ast && !text_ends_with(path, ".pcm")));
}

static void count_mtimes_of_data(struct input_set *set) {
    for (struct input *input = set->inputs; input < set->inputs + set->count; input++)
        if (input->kind == INPUT_FILE && !(input->flags & INPUT_IS_PROGRAM) &&
            !strstr(path_basename(input->path), ".so"))
            input->flags |= INPUT_MTIME_COUNTS;
}

/* Sets `*has_pch` if it finds one. */
static bool inspect_outputs(const struct sealing *sealing, const struct result *result,
                            bool *has_pch) {
    for (const struct output *output = result->outputs;
         output < result->outputs + result->output_count; output++) {
        AUTO(fd) int fd = file_open_plain(AT_FDCWD, output->path, 0);
        enum output_kind kind = output_kind_by_head(fd);
        if (kind == OUTPUT_KIND_MACH_O && (sealing->set->traits & TRAIT_LINKER))
            count_mtimes_of_data(sealing->set);
        if (kind == OUTPUT_KIND_DATED ||
            output_has_time(fd, sealing->record->start_ns / NS_PER_SECOND - 1,
                            sealing->validator->disk->now_ns() / NS_PER_SECOND + 1))
            return refuse(sealing, REASON_TIME, output->path);
        *has_pch |= is_clang_pch(sealing->set, kind == OUTPUT_KIND_CLANG_AST, output->path);
    }
    return true;
}

/* What other code than the toolchain's learns of times is up to file_status.h. */
static void mark_mtimes(const struct sealing *sealing, bool makes_pch) {
    struct input_set *set = sealing->set;
    bool uses_pch = span_contains(sealing->record->search.query.command, "-include-pch");
    for (uint32_t i = 0; i < set->count; i++)
        uses_pch |=
            set->inputs[i].kind == INPUT_FILE &&
            is_clang_pch(set, sealing->facts[i].markers & MARKER_CLANG_AST, set->inputs[i].path);
    for (uint32_t i = 0; i < set->count; i++) {
        struct input *input = &set->inputs[i];
        bool is_in_pch = (makes_pch || (uses_pch && i != set->source)) &&
                         !(sealing->facts[i].markers & MARKER_CLANG_AST) &&
                         !is_clang_pch(set, false, input->path);
        if (is_in_pch && (input->kind == INPUT_PROBED || input->kind == INPUT_FILE))
            input->flags |= INPUT_MTIME_COUNTS;
    }
}

/* rustc's notices to cargo, of outputs that are ready, are the same on any terminal. */
static bool has_text_for_people(struct span stream) {
    static const char notice[] = "{\"$message_type\":\"artifact\"";
    const char *end = (const char *)stream.data + stream.size;
    for (const char *line = stream.data; line < end;) {
        if ((size_t)(end - line) < sizeof(notice) || memcmp(line, notice, sizeof(notice) - 1) != 0)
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

bool finalize_entry(const struct validator *validator, const struct record *record,
                    const struct result *result, struct entry *entry, struct cause *ret_cause) {
    struct input_set *set = &entry->inputs;
    const struct query *query = &record->search.query;
    AUTO(memory) struct file_facts *facts = calloc(set->count + 1, sizeof(*facts));
    struct sealing sealing = {validator, record, set, facts, .cause = ret_cause};
    unsigned markers = markers_in(query->command);
    bool makes_pch =
        span_contains(query->command, "-gmodules") && span_contains(query->command, "-header");
    bool has_text = record->streams[0].size > 0 || has_text_for_people(record->streams[1]);
    if (!facts || (!has_text && drop_locale(set) < 0))
        return refuse(&sealing, REASON_TOO_LARGE, NULL);
    if ((markers & MARKER_TIME) && (set->traits & TRAIT_C))
        return refuse(&sealing, REASON_TIME, NULL);
    if (!seal_inputs(&sealing) || !inspect_outputs(&sealing, result, &makes_pch))
        return false;

    set->relevant |= markers_conditions(markers);
    if (has_text)
        set->relevant |= 1U << CONDITION_TERMINAL;
    set->conditions = query->conditions;
    mark_mtimes(&sealing, makes_pch);
    if (((set->traits & TRAIT_C) && link_twins(set, facts) < 0) ||
        environment_fill_values(query->environment, &entry->arena, set) < 0)
        return refuse(&sealing, REASON_TOO_LARGE, NULL);
    entry->identity = input_set_identity(set);
    return true;
}

struct digest input_set_identity(const struct input_set *set) {
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, (struct span){&set->relevant, sizeof(set->relevant)});
    sha256_add(&hash, (struct span){&set->twins, sizeof(set->twins)});
    sha256_add(&hash, (struct span){&set->unread_order, sizeof(set->unread_order)});
    sha256_add(&hash, set->comparisons);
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
