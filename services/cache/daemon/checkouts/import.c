#include "services/cache/daemon/checkouts/import.h"

#include "libs/base/file.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "services/cache/action/layout.h"
#include "services/cache/action/output_allowlist.h"
#include "services/cache/daemon/checkouts/depfile.h"
#include "services/cache/daemon/checkouts/expansion_check.h"
#include "services/cache/daemon/checkouts/path_leaks.h"
#include "services/cache/daemon/store/artifact_store.h"
#include "services/cache/daemon/store/hint_list.h"
#include "services/cache/daemon/validate/environment.h"
#include "services/cache/daemon/validate/finalize_entry.h"

enum {
    MAX_TEXT_BYTES = 64 << 20,
};

struct adoption {
    const struct adopter *adopter;
    struct move move;
    struct entry *entry; /* the new one */
    struct cause *cause; /* this entry's own */
    artifact_supplier *supply;
    void *supplier_context;
};

size_t adoption_offer(int dir_fd, const struct search *search, const struct digest *key) {
    if (search->portable_command.size == 0)
        return 0;
    struct digest portable_key = sha256_of(search->portable_command);
    return hint_list_add(dir_fd, SIBLINGS_DIR, &portable_key, (struct span){key, sizeof(*key)});
}

static bool fail(const struct adoption *adoption, const char *before, const char *subject) {
    cause_set(adoption->cause, CAUSE_OTHER_CHECKOUT, "%s%s", before, subject);
    return false;
}

/* `depfile` is NULL for diagnostics. */
static bool move_text_artifact(const struct adoption *adoption, struct artifact *artifact,
                               const char *depfile) {
    if (artifact->size == 0)
        return true;
    AUTO(fd) int fd = artifact_store_open(adoption->adopter->dir_fd, artifact);
    AUTO(buffer) struct buffer text = {0};
    if (fd < 0 || fd_read_all(fd, MAX_TEXT_BYTES, &text) < 0 ||
        !checksum_equal(checksum_of(buffer_span(&text)), artifact->checksum))
        return fail(adoption, "its files are no longer stored", "");
    const struct input_set *set = &adoption->entry->inputs;
    if (!depfile && binding_in_diagnostics(&adoption->move, set, adoption->adopter->search,
                                           buffer_span(&text), adoption->cause))
        return false;
    AUTO(buffer) struct buffer moved = {0};
    if (!depfile)
        move_text(&adoption->move, buffer_span(&text), &moved);
    else if (!depfile_move(&adoption->move, set->traits, buffer_span(&text), &moved))
        return fail(adoption, "Kiln cannot rewrite the paths in ", depfile);
    *adoption->adopter->growth_bytes += moved.size;
    return (!moved.failed && artifact_store_put_bytes(adoption->adopter->dir_fd,
                                                      buffer_span(&moved), artifact) == 0) ||
           fail(adoption, "KILN_DIR cannot be written to", "");
}

static bool is_unbound(const struct adoption *adoption, const struct output *output) {
    AUTO(fd) int fd = artifact_store_open(adoption->adopter->dir_fd, &output->artifact);
    if (fd >= 0 && binding_in_output(&adoption->move, &adoption->entry->inputs,
                                     query_directory(&adoption->adopter->search->query), output, fd,
                                     adoption->cause))
        return false;
    /* Damage could have hidden the path from that search. */
    return (fd >= 0 && artifact_is_in(&output->artifact, fd)) ||
           fail(adoption, "its files are no longer stored", "");
}

static bool has_unbound_outputs(const struct adoption *adoption, const struct result *result) {
    for (const struct output *output = result->outputs;
         output < result->outputs + result->output_count; output++)
        if (!(output->flags & (OUTPUT_DIRECTORY | OUTPUT_DEPFILE)) && output->artifact.size > 0 &&
            !is_unbound(adoption, output))
            return false;
    /* What goes to stdout is no diagnostic, and may be laid out in columns. */
    struct output printed = {.path = "the standard output", .artifact = result->streams[0]};
    return printed.artifact.size == 0 || is_unbound(adoption, &printed);
}

static bool move_paths(const struct adoption *adoption, struct result *result) {
    for (struct output *output = result->outputs; output < result->outputs + result->output_count;
         output++) {
        if (!(output->path = move_path(&adoption->move, output->path, &adoption->entry->arena)))
            return false;
        if (adoption->supply &&
            !output_allowlist_contains(adoption->adopter->search->output_allowlist, output))
            return fail(adoption, "the command line does not name its output ", output->path);
    }
    return true;
}

static bool move_texts(const struct adoption *adoption, struct result *result) {
    for (struct output *output = result->outputs; output < result->outputs + result->output_count;
         output++)
        if ((output->flags & OUTPUT_DEPFILE) &&
            !move_text_artifact(adoption, &output->artifact, output->path))
            return false;
    return move_text_artifact(adoption, &result->streams[1], NULL);
}

/* A quick way to pass over other versions, and unrelated projects with the same command. */
static bool has_same_source(const struct adoption *adoption, const struct input_set *set) {
    struct input source = set->inputs[set->source];
    source.path = move_path(&adoption->move, source.path, &adoption->entry->arena);
    return source.path && file_matches(adoption->adopter->validator, &source);
}

static bool matches_here(const struct adoption *adoption, const struct input_set *set) {
    struct input_set *moved = &adoption->entry->inputs;
    const char *culprit = "";
    int r = move_input_set(&adoption->move, set, &adoption->entry->arena, moved, &culprit);
    if (r < 0)
        return r == -EXDEV && fail(adoption, "the two do not stand alike to ", culprit);
    environment_move(adoption->adopter->search->query.environment, &adoption->move, moved);
    if (validator_matches(adoption->adopter->validator, moved, &adoption->adopter->search->query,
                          &(struct tally){0}))
        return true;
    struct cause difference;
    validator_explain(adoption->adopter->validator, moved, &adoption->adopter->search->query,
                      &difference);
    AUTO(buffer) struct buffer text = {0};
    cause_describe(&difference, &text);
    return !text.failed && fail(adoption, "", (const char *)text.data);
}

/* The adopter's expander, with the checks that expansion_check.h asks for. */
struct checked_expander {
    struct expander expander;
    const struct adoption *adoption;
};

static const struct expansion *expand_and_check(struct expander *expander,
                                                enum expansion_kind kind) {
    const struct adoption *adoption = ((struct checked_expander *)expander)->adoption;
    const struct adopter *adopter = adoption->adopter;
    const struct expansion *expansion =
        adopter->expander ? adopter->expander->expand(adopter->expander, kind) : NULL;
    if (!expansion)
        return NULL;
    *adopter->has_expanded = true;
    /* That took a while, and must have been of the very files that the entry lists. */
    if (validator_matches(adopter->validator, &adoption->entry->inputs, &adopter->search->query,
                          &(struct tally){0}))
        return expansion;
    fail(adoption, "its inputs are changing", "");
    return NULL;
}

static bool has_unbound_inputs(const struct adoption *adoption, const struct result *result) {
    const struct query *query = &adoption->adopter->search->query;
    struct input_set *moved = &adoption->entry->inputs;
    bool needs_watch = false;
    if (binding_in_inputs(&adoption->move, moved, query, &needs_watch, adoption->cause))
        return false;
    if (!expansion_is_needed(&adoption->move, moved, result, needs_watch))
        return true;
    struct checked_expander checked = {{expand_and_check}, adoption};
    return expansion_proves_unbound(&checked.expander, &adoption->move, moved, query->command,
                                    adoption->cause);
}

/* Checks the cheap things first, and all that it can before the artifacts are needed. */
static bool adopt(struct adoption *adoption, const struct entry *foreign) {
    const struct search *search = adoption->adopter->search;
    const struct move *move = &adoption->move;
    struct input_set *moved = &adoption->entry->inputs;
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(foreign->result);
    result_decode(&in, outputs, &result);
    bool moves = move_init(&adoption->move, &foreign->inputs.roots, &search->roots);
    if (!cursor_is_done(&in) || foreign->inputs.roots.count != search->roots.count ||
        !(moves || adoption->supply) || !has_same_source(adoption, &foreign->inputs) ||
        (moves && binding_in_run(move, &foreign->inputs, search, adoption->cause)) ||
        !matches_here(adoption, &foreign->inputs) || !move_paths(adoption, &result))
        return false;
    if (adoption->supply && !adoption->supply(adoption->supplier_context, &result))
        return fail(adoption, "its files could not be fetched", "");
    if (moves && (!has_unbound_outputs(adoption, &result) ||
                  !has_unbound_inputs(adoption, &result) || !move_texts(adoption, &result)))
        return false;
    adoption->entry->identity = input_set_identity(moved);
    return entry_encode_result(adoption->entry, &result) == 0;
}

struct entry *adoption_try(const struct adopter *adopter, const struct entry *foreign,
                           artifact_supplier *supply, void *context) {
    AUTO(entry) struct entry *entry = calloc(1, sizeof(*entry));
    struct cause objection = {0};
    struct adoption adoption = {adopter, .entry = entry, &objection, supply, context};
    if (entry && adopt(&adoption, foreign))
        return MOVE(entry);
    if (supply && objection.kind == CAUSE_OTHER_CHECKOUT)
        objection.kind = CAUSE_OTHER_MACHINE;
    if (adopter->cause->kind == CAUSE_FIRST_SEEN)
        *adopter->cause = objection;
    return NULL;
}

struct entry *adoption_find(const struct adopter *adopter, const struct digest *key) {
    if (adopter->search->portable_command.size == 0)
        return NULL;
    struct digest portable_key = sha256_of(adopter->search->portable_command);
    AUTO(hint_list) struct hint_list siblings;
    hint_list_load(adopter->dir_fd, SIBLINGS_DIR, &portable_key, &siblings);
    struct entry *entry = NULL;
    for (size_t i = 0; i < siblings.count && !entry; i++) {
        AUTO(entry_list) struct entry_list *graph = NULL;
        if (siblings.items[i].size != sizeof(*key) || digest_equal(siblings.items[i].data, key) ||
            entry_list_load(adopter->dir_fd, siblings.items[i].data, &graph) < 0)
            continue;
        for (size_t j = 0; j < graph->count && !entry; j++)
            entry = adoption_try(adopter, graph->entries[j], NULL, NULL);
    }
    return entry;
}
