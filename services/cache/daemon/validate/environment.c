#include "services/cache/daemon/validate/environment.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/result.h"
#include "services/cache/tools/file_formats.h"
#include "services/cache/tools/lookup.h"
#include "services/cache/tools/variables.h"

enum {
    MAX_REPORT_BYTES = 16 << 20,
};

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

static int add_variable(const char *name, struct arena *arena, struct input_set *set) {
    size_t count = set->variable_count;
    struct variable *variables =
        count >= MAX_VARIABLES ? NULL : arena_new_array(arena, count + 1, sizeof(*variables));
    if (!variables)
        return -E2BIG;
    set->variables = memcpy(variables, set->variables, count * sizeof(*variables));
    variables[set->variable_count++].name = name;
    return 0;
}

/* As a linker does of an object that its driver has made. */
static bool names_file_in(struct span text, const char *directory) {
    const char *end = (const char *)text.data + text.size;
    size_t length = strlen(directory);
    for (const char *at = text.data;
         text.size > 0 && (at = memmem(at, (size_t)(end - at), directory, length));) {
        for (at += length; at < end && *at == '/';)
            at++;
        while (at < end && !strchr("/ :\n", *at))
            at++;
        if (at == end || *at != '/')
            return true;
    }
    return false;
}

static bool shows_temporary_file(struct span environment, struct span text) {
    for (const char *const *name = temporary_variable_names; *name; name++) {
        const char *directory = environment_value(environment, *name);
        if (directory && *directory && names_file_in(text, directory))
            return true;
    }
    return names_file_in(text, P_tmpdir "/");
}

static bool output_shows_temporary_file(struct span environment, const struct finished_run *run,
                                        const struct output *output) {
    AUTO(fd) int fd = run->open_output(run->context, output);
    AUTO(buffer) struct buffer text = {0};
    return fd < 0 || fd_read_all(fd, MAX_REPORT_BYTES, &text) < 0 ||
           shows_temporary_file(environment, buffer_span(&text));
}

/* A linker's map and its depfile name each object. Other reports, such as an assembler's listing,
 * take a flag that Kiln does not know. */
static bool reports_temporary_file(struct span environment, const struct input_set *set,
                                   const struct finished_run *run) {
    bool may_report = !run->has_blind_flags || ANY_TOOL(set->tools, links);
    __auto_type may_name = ANY_TOOL(set->tools, entry.may_name_temporary_file);
    bool any_may_name = may_name && may_name(run);
    for (size_t i = 0; i < run->result->output_count; i++) {
        const struct output *output = &run->result->outputs[i];
        if (output_has_artifact(output) &&
            (any_may_name || (may_report && run->output_kinds[i] == OUTPUT_KIND_TEXT)) &&
            output_shows_temporary_file(environment, run, output))
            return true;
    }
    return false;
}

int environment_add_printed(struct span environment, const struct finished_run *run,
                            struct arena *arena, struct input_set *set) {
    const struct span *streams = run->streams;
    const char *path = environment_value(environment, "PATH");
    bool shows_path = false;
    bool shows_temporary = reports_temporary_file(environment, set, run);
    for (int i = 0; i < STREAM_COUNT; i++) {
        /* rustc does so for a link that has failed. */
        shows_path |= path && span_contains(streams[i], path);
        shows_temporary |= shows_temporary_file(environment, streams[i]);
    }
    int r = shows_path ? add_variable("PATH", arena, set) : 0;
    for (const char *const *name = temporary_variable_names; shows_temporary && *name && r >= 0;
         name++)
        r = add_variable(*name, arena, set);
    return r;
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
