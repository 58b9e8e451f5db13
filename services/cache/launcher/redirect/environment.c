#include "services/cache/launcher/redirect/environment.h"

#include <elf.h>
#include <string.h>

#include "libs/base/text.h"
#include "libs/build_log/session.h"
#include "libs/preload/list.h"

/* What an LD_PRELOAD that held only the library is renamed to. */
#define SPENT_PREFIX "KILN_BUILD="
_Static_assert(sizeof(SPENT_PREFIX) == sizeof(PRELOAD_PREFIX), "it is renamed in place");
/* Stands before an entry that the library is to uncover. */
#define LATER_PREFIX "KILN_BUILD_LATER="
/* These two stand for members of struct redirection. */
#define HIDDEN_ENTRY "KILN_BUILD_HIDDEN="
#define CONFINED_ENTRY "KILN_BUILD_CONFINED="
/* qemu keeps these from its guest. The last name tells this entry from a user's own. */
#define QEMU_PREFIX "QEMU_UNSET_ENV="
#define QEMU_ENTRY QEMU_PREFIX "LD_AUDIT,QEMU_UNSET_ENV," BUILD_AUDITOR_VARIABLE

enum {
    MAX_ADDED_ENTRIES = 8,
    /* For their names, separators and ends. */
    MAX_ADDED_BYTES = 384,
};

size_t words_count(char *const *words) {
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

/* The last one, as for the loader. */
static char **find_entry(char *const *envp, const char *prefix) {
    char *const *found = NULL;
    for (; envp && *envp; envp++)
        if (text_after(*envp, prefix))
            found = envp;
    return (char **)found;
}

static const char *find_value(char *const *envp, const char *prefix) {
    char **entry = find_entry(envp, prefix);
    return entry && strlen(*entry) < PATH_MAX ? *entry + strlen(prefix) : NULL;
}

bool environment_read(char *const *envp, struct redirection *ret) {
    struct redirection found = {
        .directory = find_value(envp, BUILD_DIR_VARIABLE "="),
        .launcher = find_value(envp, BUILD_LAUNCHER_VARIABLE "="),
        .library = find_value(envp, BUILD_LIBRARY_VARIABLE "="),
        .auditor = find_value(envp, BUILD_AUDITOR_VARIABLE "="),
        .is_handed_on = !find_entry(envp, HIDDEN_ENTRY),
        .is_confined = find_entry(envp, CONFINED_ENTRY),
    };
    if (!found.directory || !found.launcher || !found.library || !found.auditor)
        return false;
    *ret = found;
    return true;
}

bool environment_shuts_out(char *const *envp) {
    return find_entry(envp, BUILD_LAUNCHER_VARIABLE "=") &&
           !find_entry(envp, BUILD_DIR_VARIABLE "=");
}

static bool is_variable_of_build(const char *entry) {
    static const char *const patterns[] = {BUILD_DIR_VARIABLE "=*", BUILD_LAUNCHER_VARIABLE "=*",
                                           BUILD_LIBRARY_VARIABLE "=*", BUILD_AUDITOR_VARIABLE "=*",
                                           NULL};
    return text_matches_any(entry, patterns);
}

static bool is_mark(const char *entry) {
    static const char *const patterns[] = {SPENT_PREFIX "*", LATER_PREFIX "*", HIDDEN_ENTRY,
                                           CONFINED_ENTRY, NULL};
    return text_matches_any(entry, patterns);
}

/* The library that a plan may have put into this entry, or NULL if it is no list of the loader. */
static const char *library_for(const struct redirection *redirection, const char *entry) {
    if (text_after(entry, PRELOAD_PREFIX))
        return redirection->library;
    return text_after(entry, AUDIT_PREFIX) ? redirection->auditor : NULL;
}

size_t environment_room_size(const struct redirection *redirection, char *const *envp) {
    size_t size = (words_count(envp) + MAX_ADDED_ENTRIES + 1) * sizeof(*envp) + MAX_ADDED_BYTES +
                  strlen(redirection->directory) + strlen(redirection->launcher) +
                  2 * strlen(redirection->library) + 3 * strlen(redirection->auditor);
    /* One copy is without the library, and one with it. */
    for (; envp && *envp; envp++)
        if (library_for(redirection, *envp))
            size += 2 * (strlen(*envp) + 1);
    return size;
}

struct copy {
    char **entries; /* ends in NULL */
    size_t count;
    char *text; /* room for more entries */
};

static char *join(struct copy *copy, const char *first, const char *second, const char *third) {
    char *joined = copy->text;
    copy->text = stpcpy(stpcpy(stpcpy(joined, first), second), third) + 1;
    return joined;
}

static void append(struct copy *copy, char *entry) {
    copy->entries[copy->count++] = entry;
    copy->entries[copy->count] = NULL;
}

static void append_as_bare(struct copy *copy, const struct redirection *redirection, char *entry) {
    if (is_mark(entry) || strcmp(entry, QEMU_ENTRY) == 0 ||
        (!redirection->is_handed_on && is_variable_of_build(entry)))
        return;
    const char *library = library_for(redirection, entry);
    if (library && preload_list_has(strchr(entry, '=') + 1, library)) {
        entry = join(copy, entry, "", "");
        if (!preload_list_remove(entry, library))
            return;
    }
    append(copy, entry);
}

/* Last, so that what the user preloads sees the program that the build asks for. */
static void add_library(struct copy *copy, const char *library) {
    char **others = find_entry(copy->entries, PRELOAD_PREFIX);
    if (others)
        *others = join(copy, *others, ":", library);
    else
        append(copy, join(copy, PRELOAD_PREFIX, library, ""));
}

/* First, so that the user's own auditors run once. */
static void add_auditor(struct copy *copy, const char *auditor, bool is_for_later) {
    char **others = find_entry(copy->entries, AUDIT_PREFIX);
    char *entry = join(copy, is_for_later ? LATER_PREFIX : "", AUDIT_PREFIX, auditor);
    if (others) {
        copy->text--;
        join(copy, ":", *others + strlen(AUDIT_PREFIX), "");
        /* The program's own loader still needs the user's. Of two entries, Go keeps the first. */
        if (is_for_later)
            append(copy, *others);
        *others = entry;
    } else {
        append(copy, entry);
    }
    if (!find_entry(copy->entries, QEMU_PREFIX))
        append(copy, join(copy, QEMU_ENTRY, "", ""));
}

static void add_hidden_variables(struct copy *copy, const struct redirection *redirection) {
    append(copy, join(copy, BUILD_DIR_VARIABLE "=", redirection->directory, ""));
    append(copy, join(copy, BUILD_LAUNCHER_VARIABLE "=", redirection->launcher, ""));
    append(copy, join(copy, BUILD_LIBRARY_VARIABLE "=", redirection->library, ""));
    append(copy, join(copy, BUILD_AUDITOR_VARIABLE "=", redirection->auditor, ""));
    append(copy, join(copy, HIDDEN_ENTRY, "", ""));
}

char **environment_for(const struct redirection *redirection, enum plan plan, char *const *envp,
                       void *room) {
    struct copy copy = {.entries = room};
    copy.text = (char *)(copy.entries + words_count(envp) + MAX_ADDED_ENTRIES + 1);
    *copy.entries = NULL;
    struct redirection named = *redirection;
    if (text_ends_with(named.auditor, "-"))
        named.auditor = join(&copy, named.auditor, "${PLATFORM}", "");
    for (; envp && *envp; envp++)
        append_as_bare(&copy, &named, *envp);
    if (plan == PLAN_BARE)
        return copy.entries;
    size_t bare_count = copy.count;
    if (plan == PLAN_PRELOAD || plan == PLAN_PRELOAD_THEN_AUDIT)
        add_library(&copy, redirection->library);
    if (plan == PLAN_AUDIT || plan == PLAN_PRELOAD_THEN_AUDIT)
        add_auditor(&copy, named.auditor, plan == PLAN_PRELOAD_THEN_AUDIT);
    if (redirection->is_confined)
        append(&copy, join(&copy, CONFINED_ENTRY, "", ""));
    if (redirection->is_handed_on)
        return copy.entries;
    add_hidden_variables(&copy, redirection);
    /* See remove_all_entries. */
    if ((copy.count - bare_count) % 2)
        append(&copy, join(&copy, SPENT_PREFIX, "", ""));
    return copy.entries;
}

/* The places that come free become entries of the auxiliary vector that say nothing. Each of those
 * takes two places. */
static void remove_all_entries(char **envp) {
    size_t count = words_count(envp), kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_mark(envp[i]) || is_variable_of_build(envp[i]))
            memset(envp[i], 0, strlen(envp[i]));
        else
            envp[kept++] = envp[i];
    }
    /* A shell between the plan and here may have changed their number. */
    if ((count - kept) % 2)
        envp[kept++] = SPENT_PREFIX;
    envp[kept] = NULL;
    while (kept < count)
        envp[++kept] = (char *)AT_IGNORE;
}

/* The bytes themselves change, since /proc/self/environ shows them. */
void environment_hide_library(const struct redirection *redirection, char **envp) {
    char **later = find_entry(envp, LATER_PREFIX);
    if (later)
        *later += strlen(LATER_PREFIX);
    char **preload = find_entry(envp, PRELOAD_PREFIX);
    if (!preload)
        return;
    size_t length = strlen(*preload);
    if (preload_list_remove(*preload, redirection->library))
        memset(*preload + strlen(*preload), 0, length - strlen(*preload));
    else
        memcpy(*preload, SPENT_PREFIX, sizeof(SPENT_PREFIX) - 1);
    if (find_entry(envp, HIDDEN_ENTRY))
        remove_all_entries(envp);
}
