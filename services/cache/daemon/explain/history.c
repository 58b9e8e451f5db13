#include "services/cache/daemon/explain/history.h"

#include <limits.h>
#include <stdlib.h>

#include "libs/base/cleanup.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "services/cache/action/relocation.h"
#include "services/cache/daemon/validate/environment.h"
#include "services/cache/tools/lookup.h"

enum {
    MAX_NAMED_FLAGS = 4,
    MAX_SHARED_VALUE_BYTES = 7,
};

/* Follows a masked word, before a few bits of its checksum. Those tell that a secret
 * has changed. */
#define FINGERPRINT_MARK "\1"

/* In sorted order. */
struct words {
    const char **items;
    size_t count;
};

struct parsed {
    struct arena arena;
    const char *tool;
    const char *directory;
    const char *logical_directory;
    struct words arguments;
    struct words variables;
};

static void parsed_cleanup(struct parsed *parsed) {
    arena_cleanup(&parsed->arena);
}

static int compare_words(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Words of one command, as it has them. */
static int compare_places(const void *a, const void *b) {
    const char *first = *(const char *const *)a;
    const char *second = *(const char *const *)b;
    return (first > second) - (first < second);
}

/* Up to a zero, or the end. */
static struct words read_words(struct cursor *in, struct arena *arena) {
    AUTO(buffer) struct buffer list = {0};
    while (!cursor_is_done(in)) {
        struct span text = cursor_sized(in);
        if (text.size == 0 || ((const char *)text.data)[text.size - 1] != '\0')
            break;
        buffer_append(&list, &text.data, sizeof(text.data));
    }
    struct words words = {arena_new_array(arena, list.size + 1, 1), list.size / sizeof(char *)};
    if (!words.items || words.count == 0)
        return (struct words){0};
    memcpy(words.items, list.data, list.size);
    qsort(words.items, words.count, sizeof(char *), compare_words);
    return words;
}

static void parse(struct span command, struct parsed *ret) {
    struct cursor in = cursor_over(command);
    *ret = (struct parsed){.tool = cursor_string(&in)};
    ret->directory = cursor_string(&in);
    ret->logical_directory = cursor_string(&in);
    ret->arguments = read_words(&in, &ret->arena);
    ret->variables = read_words(&in, &ret->arena);
}

/* Counts those of `words` that `others` has fewer of, and lists them unless `ret_list` is NULL. */
static size_t subtract(struct words words, struct words others, struct buffer *ret_list) {
    size_t count = 0;
    for (size_t i = 0, j = 0; i < words.count; i++) {
        while (j < others.count && strcmp(others.items[j], words.items[i]) < 0)
            j++;
        if (j < others.count && strcmp(others.items[j], words.items[i]) == 0) {
            j++;
            continue;
        }
        count++;
        if (ret_list)
            buffer_append(ret_list, &words.items[i], sizeof(char *));
    }
    return count;
}

static size_t distance(const struct parsed *a, const struct parsed *b) {
    return subtract(a->arguments, b->arguments, NULL) + subtract(b->arguments, a->arguments, NULL) +
           subtract(a->variables, b->variables, NULL) + subtract(b->variables, a->variables, NULL);
}

static bool is_derived(const char *flag) {
    FOR_EACH_TOOL(tool, ALL_TOOLS) {
        if (tool->entry.is_derived_flag && tool->entry.is_derived_flag(flag))
            return true;
    }
    return false;
}

/* Appends those of `words` that `others` lacks. */
static void name_flags(struct words words, struct words others, bool even_derived,
                       struct buffer *out) {
    AUTO(buffer) struct buffer list = {0};
    subtract(words, others, &list);
    const char **flags = (void *)list.data;
    if (!flags)
        return;
    qsort(flags, list.size / sizeof(char *), sizeof(char *), compare_places);
    size_t named = 0;
    for (size_t i = 0; i < list.size / sizeof(char *); i++)
        if ((even_derived || !is_derived(flags[i])) && named++ <= MAX_NAMED_FLAGS)
            buffer_printf(out, "%s%.*s", named > 1 ? " " : "",
                          named > MAX_NAMED_FLAGS ? 3 : (int)strcspn(flags[i], FINGERPRINT_MARK),
                          named > MAX_NAMED_FLAGS ? "..." : flags[i]);
}

static bool explain_flags(const struct parsed *now, const struct parsed *then, bool even_derived,
                          struct cause *ret) {
    AUTO(buffer) struct buffer added = {0};
    AUTO(buffer) struct buffer removed = {0};
    name_flags(now->arguments, then->arguments, even_derived, &added);
    name_flags(then->arguments, now->arguments, even_derived, &removed);
    if (added.size > 0 && removed.size > 0)
        cause_set(ret, CAUSE_FLAG_DIFFERS, "%s in place of %s", added.data, removed.data);
    else if (added.size > 0)
        cause_set(ret, CAUSE_FLAG_DIFFERS, "%s was added", added.data);
    else if (removed.size > 0)
        cause_set(ret, CAUSE_FLAG_DIFFERS, "%s was removed", removed.data);
    return added.size > 0 || removed.size > 0;
}

static void explain(const struct parsed *now, const struct parsed *then, struct cause *ret) {
    AUTO(buffer) struct buffer list = {0};
    subtract(now->variables, then->variables, &list);
    subtract(then->variables, now->variables, &list);
    const char *variable = list.size > 0 ? *(const char **)list.data : NULL;
    if (strcmp(now->tool, then->tool) != 0)
        cause_set(ret, CAUSE_COMPILER_CHANGED, "%s in place of %s", now->tool, then->tool);
    else if (explain_flags(now, then, false, ret) || explain_flags(now, then, true, ret))
        return;
    else if (variable)
        cause_set(ret, CAUSE_VARIABLE_DIFFERS, "%.*s", (int)strcspn(variable, "="), variable);
    else if (strcmp(now->directory, then->directory) != 0)
        cause_set(ret, CAUSE_SETTING_DIFFERS, "working directory");
    else if (strcmp(now->logical_directory, then->logical_directory) != 0)
        cause_set(ret, CAUSE_VARIABLE_DIFFERS, "PWD");
    else
        cause_set(ret, CAUSE_FLAG_DIFFERS, "the same ones are in another order");
}

static struct digest key_of(const struct search *search) {
    struct sha256 hash;
    sha256_start(&hash);
    /* Lists under other keys may hold secrets, and lead to entries that are no longer used. */
    sha256_add(&hash, span_of_text("masked, after a digest"));
    sha256_add(&hash, (struct span){search->subject, strlen(search->subject) + 1});
    sha256_add(&hash, (struct span){search->output, strlen(search->output) + 1});
    sha256_add(&hash, span_of_text(query_directory(&search->query)));
    return sha256_finish(&hash);
}

static const char *mark_of(const struct roots *roots, size_t index) {
    if (root_is_name(&roots->items[index]))
        return "<name>";
    if (roots->items[index].uses & ROOT_IS_HOME)
        return "<home>";
    return index == 0 ? "<root>" : "<build>";
}

void history_mark_roots(const struct roots *roots, const char *text, struct buffer *out) {
    struct relocation marks = {*roots, *roots};
    for (size_t i = 0; i < roots->count; i++)
        marks.to.items[i].path = mark_of(roots, i);
    relocate_text(&marks, span_of_text(text), out);
}

static void put_marked(const struct roots *roots, const char *word, struct buffer *out) {
    AUTO(buffer) struct buffer marked = {0};
    history_mark_roots(roots, word, &marked);
    buffer_append(&marked, "", 1);
    out->failed |= marked.failed;
    buffer_put_sized(out, buffer_span(&marked));
}

/* Any macro or symbol may hold a secret, whatever it is called. A short value is none. */
static void hide_long_definition(const char *previous, char *word) {
    static const char *const options[] = {"-D*",        "/D*", "--define-macro*", "-Wp,*", "--cfg*",
                                          "--env-set*", NULL};
    bool is_value = *word != '-' && previous;
    bool is_definition = text_matches_any(word, options) || strstr(word, "-defsym") ||
                         (is_value && (text_matches_any(previous, options) ||
                                       strstr(previous, "-defsym") || text_after(previous, "-X")));
    char *equals = strchr(word, '=');
    if (is_definition && equals && strlen(equals + 1) > MAX_SHARED_VALUE_BYTES)
        memcpy(equals + 1, "***", sizeof("***"));
}

/* `shared_roots` is NULL for a word that stays on this machine. One that leaves it gets no
 * fingerprint, which would help to guess the secret. */
static void put_masked(const struct mask *mask, const struct roots *shared_roots,
                       const char *previous, const char *word, struct buffer *out) {
    AUTO(buffer) struct buffer masked = {0};
    size_t size = mask_word(mask, previous, word, NULL, 0) + 1;
    char *room = buffer_reserve(&masked, size);
    if (room)
        masked.size = mask_word(mask, previous, word, room, size);
    if (room && shared_roots)
        hide_long_definition(previous, room);
    if (room && !shared_roots && strcmp(room, word) != 0)
        buffer_printf(&masked, FINGERPRINT_MARK "%03x",
                      (unsigned)(checksum_short(span_of_text(word)) & 0xfff));
    out->failed |= masked.failed;
    const char *text = masked.failed ? "" : (const char *)masked.data;
    if (shared_roots)
        put_marked(shared_roots, text, out);
    else
        buffer_put_string(out, text);
}

/* The query's command, in the same form. */
static void mask_command(const struct query *query, const struct roots *shared_roots,
                         struct buffer *out) {
    AUTO(buffer) struct buffer variables = {0};
    struct mask mask = environment_mask(query->environment, &variables);
    out->failed |= variables.failed;
    struct cursor in = cursor_over(query->command);
    for (const char *previous = NULL; !cursor_is_done(&in) && !in.failed;) {
        struct span word = cursor_sized(&in);
        bool is_string = word.size > 0 && ((const char *)word.data)[word.size - 1] == '\0';
        if (is_string)
            put_masked(&mask, shared_roots, previous, word.data, out);
        else
            buffer_put_sized(out, word);
        previous = is_string ? word.data : NULL;
    }
}

/* An item is the digest of the operand, and then the masked command. */
void history_add(struct local_store *store, const struct search *search) {
    struct digest key = key_of(search);
    AUTO(buffer) struct buffer item = {0};
    buffer_append(&item, &search->query.operand_digest, sizeof(struct digest));
    mask_command(&search->query, NULL, &item);
    if (!item.failed)
        local_store_add_hint(store, HINT_HISTORY, &key, buffer_span(&item));
}

static void blame_operand(const struct query *query, struct cause *ret) {
    char path[PATH_MAX] = "";
    char real[PATH_MAX];
    if (!query_locate_operand(query, path))
        cause_set(ret, CAUSE_FILE_CHANGED, "the standard input");
    else if (realpath(path, real))
        cause_set(ret, CAUSE_FILE_CHANGED, "%s", real);
    else
        cause_set(ret, CAUSE_FILE_REMOVED, "%s", path);
}

void history_explain(struct local_store *store, const struct search *search, struct cause *ret) {
    struct digest key = key_of(search);
    AUTO(hint_list) struct hint_list earlier;
    local_store_load_hints(store, HINT_HISTORY, &key, &earlier);
    AUTO(buffer) struct buffer command = {0};
    mask_command(&search->query, NULL, &command);
    AUTO(parsed) struct parsed now;
    parse(buffer_span(&command), &now);
    *ret = (struct cause){0};
    size_t nearest = SIZE_MAX;
    for (size_t i = 0; i < earlier.count; i++) {
        struct cursor in = cursor_over(earlier.items[i]);
        struct digest operand;
        cursor_copy(&in, &operand, sizeof(operand));
        if (!span_equal(in.rest, buffer_span(&command))) {
            AUTO(parsed) struct parsed then;
            parse(in.rest, &then);
            if (distance(&now, &then) < nearest) {
                nearest = distance(&now, &then);
                explain(&now, &then, ret);
            }
        } else if (digest_equal(&operand, &search->query.operand_digest)) {
            *ret = (struct cause){.kind = CAUSE_EVICTED};
            return;
        } else {
            nearest = 0;
            blame_operand(&search->query, ret);
        }
    }
}

/* --- Shared commands. */

void history_share_command(const struct search *search, struct buffer *out) {
    mask_command(&search->query, &search->roots, out);
}

/* Takes out the prefix maps that KILN_REMAP has added, each of which leads from a mark to a name
 * such as /kiln-source. Returns whether there were any. */
static bool drop_remap_flags(struct words *words) {
    size_t count = 0;
    for (size_t i = 0; i < words->count; i++)
        if (!strstr(words->items[i], ">=/kiln-"))
            words->items[count++] = words->items[i];
    bool has_dropped = count < words->count;
    words->count = count;
    return has_dropped;
}

size_t history_compare_shared(struct span now, struct span then, struct cause *ret) {
    AUTO(parsed) struct parsed here;
    AUTO(parsed) struct parsed there;
    parse(now, &here);
    parse(then, &there);
    if (there.arguments.count == 0)
        return SIZE_MAX;
    explain(&here, &there, ret);
    bool is_remapped = drop_remap_flags(&here.arguments);
    bool remap_differs = drop_remap_flags(&there.arguments) != is_remapped;
    if (remap_differs)
        cause_set(ret, CAUSE_VARIABLE_DIFFERS, "KILN_REMAP");
    return distance(&here, &there) + remap_differs + (strcmp(here.tool, there.tool) != 0) +
           (strcmp(here.directory, there.directory) != 0);
}
