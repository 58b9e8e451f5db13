#include "services/cache/daemon/checkouts/import.h"

#include "libs/base/file.h"
#include "services/cache/daemon/checkouts/expansion_check.h"
#include "services/cache/daemon/checkouts/name_leaks.h"
#include "services/cache/daemon/checkouts/path_leaks.h"
#include "services/cache/daemon/checkouts/remap_advice.h"
#include "services/cache/daemon/validate/environment.h"
#include "services/cache/daemon/validate/finalize_entry.h"
#include "services/cache/tools/depfile.h"
#include "services/cache/tools/lookup.h"
#include "services/cache/tools/output_allowlist.h"

enum {
    MAX_TEXT_BYTES = 64 << 20,
};

struct import {
    struct import_context *context;
    const struct candidate *candidate;
    struct relocation relocation;
    struct entry *entry; /* the new one */
    struct cause *cause; /* this entry's own */
    bool is_rewritten[MAX_OUTPUTS];
};

static bool fail(const struct import *import, const char *before, const char *subject) {
    cause_set(import->cause, CAUSE_OTHER_CHECKOUT, "%s%s", before, subject);
    return false;
}

static bool is_rewritten(const struct import *import, const struct output *output) {
    if ((output->flags & (OUTPUT_DIRECTORY | OUTPUT_DEPFILE)) || output->artifact.size == 0)
        return false;
    AUTO(fd) int fd = local_store_open_artifact(import->context->store, &output->artifact);
    return output_is_rewritten(&import->entry->inputs, fd);
}

static bool rewrite(const struct import *import, const struct output *output, struct span text,
                    struct buffer *out) {
    tool_set tools = import->entry->inputs.tools;
    if (output->flags & OUTPUT_DEPFILE)
        return depfile_relocate(&import->relocation, tools, text, out);
    return ANY_TOOL(tools, relocation.rewrite)(&import->relocation, text, out);
}

/* `output` is NULL for diagnostics. */
static bool relocate_text_artifact(const struct import *import, struct artifact *artifact,
                                   const struct output *output) {
    if (artifact->size == 0)
        return true;
    AUTO(fd) int fd = local_store_open_artifact(import->context->store, artifact);
    AUTO(buffer) struct buffer text = {0};
    if (fd < 0 || fd_read_all(fd, MAX_TEXT_BYTES, &text) < 0 ||
        !checksum_equal(checksum_of(buffer_span(&text)), artifact->checksum))
        return fail(import, "its files are no longer stored", "");
    const struct input_set *set = &import->entry->inputs;
    if (!output &&
        (path_leaks_in_diagnostics(&import->relocation, set, import->context->search,
                                   buffer_span(&text), import->cause) ||
         name_leaks_in_diagnostics(&import->relocation, set, &import->context->search->query,
                                   buffer_span(&text), import->cause)))
        return false;
    AUTO(buffer) struct buffer relocated = {0};
    if (!output)
        relocate_text(&import->relocation, buffer_span(&text), &relocated);
    else if (!rewrite(import, output, buffer_span(&text), &relocated))
        return fail(import, "Kiln cannot rewrite the paths in ", output->path);
    if (relocated.failed ||
        local_store_put_bytes(import->context->store, buffer_span(&relocated), artifact) < 0)
        return fail(import, "KILN_DIR cannot be written to", "");
    return true;
}

static bool is_relocatable(const struct import *import, const struct output *output) {
    AUTO(fd) int fd = local_store_open_artifact(import->context->store, &output->artifact);
    if (fd >= 0 && path_leaks_in_output(&import->relocation, &import->entry->inputs,
                                        query_directory(&import->context->search->query), output,
                                        fd, import->cause))
        return false;
    /* Damage could have hidden the path from that search. */
    if (fd < 0 || !artifact_is_in(&output->artifact, fd))
        return fail(import, "its files are no longer stored", "");
    return true;
}

static bool has_relocatable_outputs(const struct import *import, const struct result *result) {
    for (const struct output *output = result->outputs;
         output < result->outputs + result->output_count; output++)
        if (!(output->flags & (OUTPUT_DIRECTORY | OUTPUT_DEPFILE)) && output->artifact.size > 0 &&
            !import->is_rewritten[output - result->outputs] && !is_relocatable(import, output))
            return false;
    /* What goes to stdout is no diagnostic, and may be laid out in columns. */
    bool is_merged = import->relocation.to.items[0].uses & ROOT_PRINTED_AMONG_DIAGNOSTICS;
    struct output printed = {.path = "the standard output", .artifact = result->streams[is_merged]};
    return printed.artifact.size == 0 || is_relocatable(import, &printed);
}

static bool relocate_output_paths(const struct import *import, struct result *result) {
    for (struct output *output = result->outputs; output < result->outputs + result->output_count;
         output++) {
        output->path = relocate_path(&import->relocation, output->path, &import->entry->arena);
        if (!output->path)
            return false;
        if (import->candidate->origin == ORIGIN_OTHER_MACHINE &&
            !output_allowlist_contains(import->context->search->output_allowlist, output))
            return fail(import, "the command line does not name its output ", output->path);
    }
    return true;
}

static bool relocate_texts(const struct import *import, struct result *result) {
    for (struct output *output = result->outputs; output < result->outputs + result->output_count;
         output++)
        if (((output->flags & OUTPUT_DEPFILE) || import->is_rewritten[output - result->outputs]) &&
            !relocate_text_artifact(import, &output->artifact, output))
            return false;
    return relocate_text_artifact(import, &result->streams[1], NULL);
}

/* A quick way to pass over other versions, and unrelated projects with the same command. */
static bool has_same_source(const struct import *import, const struct input_set *set) {
    struct input source = set->inputs[set->source];
    source.path = relocate_path(&import->relocation, source.path, &import->entry->arena);
    return source.path && file_matches(import->context->validator, &source);
}

/* Takes on the values of the variables that differ only by the roots, and marks those. Whether the
 * run could tell is for path_leaks.h to find out. */
static void relocate_variables(struct span environment, const struct relocation *relocation,
                               struct input_set *set) {
    struct relocation back = {relocation->to, relocation->from};
    for (const char *entry = NULL; (entry = strings_next(environment, entry));) {
        for (struct variable *variable = set->variables;
             variable < set->variables + set->variable_count; variable++) {
            size_t index;
            if (!environment_entry_is_named(entry, variable->name) ||
                !roots_find(&back.from, span_of_text(entry), &index) ||
                !(back.from.items[index].uses & ROOT_MAPPED))
                continue;
            AUTO(buffer) struct buffer old = {0};
            relocate_text(&back, span_of_text(entry), &old);
            variable->holds_root = true;
            if (!old.failed && checksum_equal(checksum_of(buffer_span(&old)), variable->value))
                variable->value = checksum_of(span_of_text(entry));
        }
    }
}

static bool matches_here(const struct import *import, const struct input_set *set) {
    struct input_set *relocated = &import->entry->inputs;
    const char *culprit = "";
    int r = relocate_input_set(&import->relocation, set,
                               query_directory(&import->context->search->query),
                               &import->entry->arena, relocated, &culprit);
    if (r == -EXDEV)
        return fail(import, "the two do not stand alike to ", culprit);
    if (r < 0)
        return false;
    __auto_type add_searches = ANY_TOOL(set->tools, relocation.add_relocated_searches);
    if (add_searches &&
        !add_searches(&import->relocation, query_directory(&import->context->search->query),
                      relocated, &import->entry->arena))
        return fail(import, "the compiler looks for other files by its path", "");
    relocate_variables(import->context->search->query.environment, &import->relocation, relocated);
    if (validator_matches(import->context->validator, relocated, &import->context->search->query,
                          &(struct tally){0}))
        return true;
    struct cause difference;
    validator_explain(import->context->validator, relocated, &import->context->search->query,
                      &difference);
    AUTO(buffer) struct buffer text = {0};
    cause_describe(&difference, &text);
    if (text.failed)
        return false;
    return fail(import, "", (const char *)text.data);
}

/* The launcher's expander, with the checks that expansion_check.h asks for. */
struct checked_expander {
    struct expander expander;
    const struct import *import;
};

static const struct expansion *expand_and_check(struct expander *expander,
                                                enum expansion_kind kind) {
    const struct import *import = ((struct checked_expander *)expander)->import;
    struct import_context *context = import->context;
    const struct expansion *expansion =
        context->expander ? context->expander->expand(context->expander, kind) : NULL;
    if (!expansion)
        return NULL;
    context->has_expanded = true;
    /* That took a while, and must have been of the very files that the entry lists. */
    if (validator_matches(context->validator, &import->entry->inputs, &context->search->query,
                          &(struct tally){0}))
        return expansion;
    fail(import, "its inputs are changing", "");
    return NULL;
}

static bool has_relocatable_inputs(const struct import *import, const struct result *result) {
    const struct query *query = &import->context->search->query;
    struct input_set *relocated = &import->entry->inputs;
    struct path_review review = {&import->relocation, relocated, query, import->cause,
                                 .has_failed = result->exit_status};
    for (size_t i = 0; i < result->output_count; i++)
        review.rewrites_output |= import->is_rewritten[i];
    review.needs_expansion = review.rewrites_output;
    if (name_leaks_in_inputs(&review) || path_leaks_in_inputs(&review))
        return false;
    if (!expansion_is_needed(&review, result))
        return true;
    struct checked_expander checked = {{expand_and_check}, import};
    return expansion_proves_no_leak(&checked.expander, &review, &relocated->roots);
}

/* Steps 1 and 2. `roots_differ` tells whether any root differs. */
static bool import_inputs(const struct import *import, const struct result *result,
                          bool roots_differ) {
    const struct input_set *original = &import->candidate->entry->inputs;
    const struct search *search = import->context->search;
    if (original->roots.count != search->roots.count)
        return false;
    /* Only another machine can have the same roots. */
    if (!roots_differ && import->candidate->origin != ORIGIN_OTHER_MACHINE)
        return false;
    if (!has_same_source(import, original))
        return false;
    if (roots_differ && (path_leaks_in_run(&import->relocation, original, search, import->cause) ||
                         name_leaks_in_entry(&import->relocation, original, result, import->cause)))
        return false;
    return matches_here(import, original);
}

static bool fill_entry(struct import *import) {
    const struct candidate *candidate = import->candidate;
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(candidate->entry->result);
    result_decode(&in, outputs, &result);
    if (!cursor_is_done(&in))
        return false;
    bool roots_differ = relocation_init(&import->relocation, &candidate->entry->inputs.roots,
                                        &import->context->search->roots);
    if (!import_inputs(import, &result, roots_differ) || !relocate_output_paths(import, &result))
        return false;
    if (candidate->fetch_artifacts && !candidate->fetch_artifacts(candidate->context, &result))
        return fail(import, "its files could not be fetched", "");
    for (size_t i = 0; roots_differ && i < result.output_count; i++)
        import->is_rewritten[i] = is_rewritten(import, &outputs[i]);
    if (roots_differ &&
        (!has_relocatable_outputs(import, &result) || !has_relocatable_inputs(import, &result) ||
         !relocate_texts(import, &result)))
        return false;
    import->entry->identity = input_set_identity(&import->entry->inputs);
    return entry_encode_result(import->entry, &result) == 0;
}

/* See remap_advice.h. */
static void check_remap_hint(const struct import *import) {
    const struct entry *original = import->candidate->entry;
    const struct search *search = import->context->search;
    struct output outputs[MAX_OUTPUTS];
    struct result result = {0};
    struct cursor in = cursor_over(original->result);
    result_decode(&in, outputs, &result);
    struct import mapped = *import;
    mapped.relocation = relocation_as_if_mapped(&import->relocation);
    struct path_review review = {&import->relocation, &import->entry->inputs, &search->query,
                                 import->cause, .has_failed = result.exit_status};
    if (!import_inputs(&mapped, &result, true) ||
        remap_leaves_obstacle(&review, import->context->store, &result))
        remap_hint_remove(import->cause);
}

struct entry *import_entry(struct import_context *context, const struct candidate *candidate) {
    AUTO(entry) struct entry *entry = calloc(1, sizeof(*entry));
    if (!entry)
        return NULL;
    struct cause rejection = {0};
    struct import import = {context, candidate, .entry = entry, &rejection};
    if (fill_entry(&import))
        return MOVE(entry);
    if (context->rejection->kind == CAUSE_FIRST_SEEN && remap_hint_is_in(&rejection))
        check_remap_hint(&import);
    if (candidate->origin == ORIGIN_OTHER_MACHINE && rejection.kind == CAUSE_OTHER_CHECKOUT)
        rejection.kind = CAUSE_OTHER_MACHINE;
    if (context->rejection->kind == CAUSE_FIRST_SEEN)
        *context->rejection = rejection;
    return NULL;
}
