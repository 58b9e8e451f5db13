#include "services/cache/daemon/validate/environment.h"

#include <errno.h>
#include <string.h>

#include "libs/base/text.h"
#include "services/cache/tools/variables.h"

bool environment_entry_is_named(const char *entry, const char *name) {
    const char *rest = text_after(entry, name);
    return rest && *rest == '=';
}

const char *environment_value(struct span environment, const char *name) {
    for (const char *entry = NULL; (entry = strings_next(environment, entry));)
        if (environment_entry_is_named(entry, name))
            return entry + strlen(name) + 1;
    return NULL;
}

struct mask environment_mask(struct span environment, struct buffer *storage) {
    struct mask mask;
    mask_init(&mask, strings_to_array(environment, storage));
    return mask;
}

/* That of NAME=VALUE. */
static struct checksum checksum_of_entry(const char *entry) {
    const char *option = variable_names_jobserver(entry) ? strstr(entry, "--jobserver-") : NULL;
    if (!option)
        return checksum_of(span_of_text(entry));
    const char *address = option + strcspn(option, "= ");
    struct checksum parts[] = {
        checksum_of((struct span){entry, (size_t)(address - entry)}),
        checksum_of(span_of_text(address + strcspn(address, " "))),
    };
    return checksum_of((struct span){parts, sizeof(parts)});
}

static struct checksum value_of(struct span environment, const char *name) {
    const char *value = environment_value(environment, name);
    return value ? checksum_of_entry(value - strlen(name) - 1) : (struct checksum){0};
}

static bool is_unlisted(const struct input_set *set, const char *entry) {
    for (uint32_t i = 0; i < set->variable_count; i++)
        if (environment_entry_is_named(entry, set->variables[i].name))
            return false;
    return strchr(entry, '=');
}

static int list_all(struct span environment, struct arena *arena, struct input_set *set) {
    size_t count = set->variable_count;
    for (const char *entry = NULL; (entry = strings_next(environment, entry));)
        count++;
    struct variable *variables =
        count > MAX_VARIABLES ? NULL : arena_new_array(arena, count, sizeof(*variables));
    if (!variables)
        return -E2BIG;
    set->variables = memcpy(variables, set->variables, set->variable_count * sizeof(*variables));
    for (const char *entry = NULL; (entry = strings_next(environment, entry));) {
        if (!is_unlisted(set, entry))
            continue;
        const char *name = arena_strndup(arena, entry, strcspn(entry, "="));
        if (!name)
            return -ENOMEM;
        variables[set->variable_count++].name = name;
    }
    return 0;
}

int environment_fill_values(struct span environment, struct arena *arena, struct input_set *set) {
    int r = set->relevant & 1U << CONDITION_ENVIRONMENT ? list_all(environment, arena, set) : 0;
    for (uint32_t i = 0; i < set->variable_count; i++)
        set->variables[i].value = value_of(environment, set->variables[i].name);
    return r;
}

const char *environment_difference(struct span environment, const struct input_set *set) {
    for (uint32_t i = 0; i < set->variable_count; i++)
        if (!checksum_equal(set->variables[i].value, value_of(environment, set->variables[i].name)))
            return set->variables[i].name;
    if (!(set->relevant & 1U << CONDITION_ENVIRONMENT))
        return NULL;
    for (const char *entry = NULL; (entry = strings_next(environment, entry));)
        if (is_unlisted(set, entry))
            return entry;
    return NULL;
}
