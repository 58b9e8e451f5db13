#include "services/heap/preload/environment.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/preload/exec_calls.h"
#include "libs/preload/list.h"
#include "services/heap/ledger_writer/pages.h"
#include "services/heap/preload/startup.h"

static char session_entry[sizeof(HEAP_SESSION_VARIABLE "=") + PATH_MAX];
static char library_entry[sizeof(HEAP_LIBRARY_VARIABLE "=") + PATH_MAX];
/* The last is the command's id. */
static char number_entries[HEAP_SAMPLING_VARIABLE_COUNT + 1][HEAP_SAMPLING_ENTRY_BYTES];

const char *environment_find(char *const *entries, const char *prefix) {
    const char *value = NULL;
    for (; entries && *entries; entries++)
        value = text_after(*entries, prefix) ?: value;
    return value;
}

char *getenv(const char *name) {
    char prefix[64];
    snprintf(prefix, sizeof(prefix), "%s=", name);
    return (char *)environment_find(environ, prefix);
}

void environment_prepare(void) {
    for (size_t i = 0; i < HEAP_SAMPLING_VARIABLE_COUNT; i++)
        heap_sampling_format(&startup.sampling, i, number_entries[i]);
    snprintf(number_entries[HEAP_SAMPLING_VARIABLE_COUNT],
             startup.command_id ? sizeof(*number_entries) : 1, HEAP_COMMAND_VARIABLE "=%" PRIx64,
             startup.command_id);
    snprintf(session_entry, sizeof(session_entry), HEAP_SESSION_VARIABLE "=%s", startup.session);
    snprintf(library_entry, sizeof(library_entry), HEAP_LIBRARY_VARIABLE "=%s", startup.library);
}

/* It replaces an entry of the same name. */
static void put(char **entries, size_t *count, char *entry) {
    size_t place = 0;
    while (place < *count && strncmp(entries[place], entry, strcspn(entry, "=") + 1) != 0)
        place++;
    entries[place] = entry;
    *count += place == *count;
}

void environment_add_own(char **entries, size_t *count) {
    entries[*count] = NULL;
    if (environment_find(entries, HEAP_SESSION_VARIABLE "="))
        return;
    put(entries, count, session_entry);
    put(entries, count, library_entry);
    for (size_t i = 0; i < ARRAY_SIZE(number_entries); i++)
        if (*number_entries[i])
            put(entries, count, number_entries[i]);
    entries[*count] = NULL;
}

void environment_publish(void) {
    const char *named = getenv(HEAP_SESSION_VARIABLE);
    if (named && strcmp(named, startup.session) == 0)
        return;
    char **entries = pages_map(
        (exec_count_words(environ) + MAX_OWN_VARIABLES + 1) * sizeof(*entries), -1, MADV_NORMAL);
    size_t count = 0;
    if (!entries)
        return;
    for (char **entry = environ; entry && *entry; entry++)
        if (!text_after(*entry, HEAP_SESSION_VARIABLE "="))
            entries[count++] = *entry;
    environment_add_own(entries, &count);
    environ = entries;
}

/* In place, since `main` gets the same list. The observer's LD_PRELOAD comes after any other. */
void environment_hide(void) {
    char **kept = environ;
    for (char **entry = environ; *entry; entry++)
        if (!text_after(*entry, HEAP_VARIABLE_PREFIX) &&
            !preload_list_has(text_after(*entry, PRELOAD_PREFIX) ?: "", startup.library))
            *kept++ = *entry;
    while (*kept)
        *kept++ = NULL;
}
