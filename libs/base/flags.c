#include "libs/base/flags.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/base/vector.h"
#include "libs/base/version.h"

struct variable_name {
    char text[64];
};

static struct variable_name variable_of(const struct flag *flag) {
    struct variable_name name;
    snprintf(name.text, sizeof(name.text), "KILN_%s", flag->name);
    for (char *c = name.text; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper(*c));
    return name;
}

/* The index of `word` in "a|b|c", or -1. */
static int find_choice(const char *choices, const char *word) {
    for (int index = 0;; index++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(word) && strncmp(choices, word, length) == 0)
            return index;
        if (!choices[length])
            return -1;
        choices += length + 1;
    }
}

int flags_parse_size(const char *text, uint64_t *ret) {
    static const char units[] = "KMGT";
    static const char *const endings[] = {"", "B", "b", "i", "iB", "ib", NULL};
    char *end;
    double bytes = strtod(text, &end);
    if (!isdigit((unsigned char)*text) || end != text + strspn(text, "0123456789."))
        return -EINVAL;
    end += *end == ' ';
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit)
        bytes *= (double)(UINT64_C(1) << 10 * (unit - units + 1));
    if (!text_matches_any(end + (unit != NULL), endings) || bytes >= 0x1p63)
        return -EINVAL;
    *ret = (uint64_t)bytes;
    return 0;
}

static int parse_time(const char *text, uint64_t *ret) {
    static const struct {
        const char *name;
        long double ns;
    } units[] = {{"", 1}, {"ns", 1}, {"us", 1e3L}, {"µs", 1e3L}, {"ms", 1e6L}, {"s", 1e9L}};
    char *end;
    long double count = strtold(text, &end);
    if (!isdigit((unsigned char)*text) || end != text + strspn(text, "0123456789."))
        return -EINVAL;
    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        if (strcmp(end + (*end == ' '), units[i].name) == 0 && count * units[i].ns < 0x1p63L) {
            *ret = (uint64_t)(count * units[i].ns + 0.5L);
            return 0;
        }
    }
    return -EINVAL;
}

static int set_value(const struct flag *flag, const char *value, struct error *err) {
    if (flag->type == FLAG_TEXT) {
        *(const char **)flag->target = value;
    } else if (flag->type == FLAG_LIST) {
        if (vector_push((struct flag_list *)flag->target, value) < 0)
            return error_set(err, -EINVAL, "%s", strerror(ENOMEM));
    } else if (flag->type == FLAG_SIZE) {
        if (flags_parse_size(value, flag->target) < 0)
            return error_set(err, -EINVAL, "\"%s\" is not a size, such as 500M or 10G", value);
    } else if (flag->type == FLAG_TIME) {
        if (parse_time(value, flag->target) < 0)
            return error_set(err, -EINVAL, "\"%s\" is not a time, such as 250us or 1.5s", value);
    } else if (flag->type == FLAG_NUMBER) {
        char *end;
        unsigned long long number = strtoull(value, &end, 10);
        if (!isdigit((unsigned char)*value) || *end || number > UINT32_MAX)
            return error_set(err, -EINVAL, "\"%s\" is not a whole number from 0 to %u", value,
                             UINT32_MAX);
        *(uint32_t *)flag->target = (uint32_t)number;
    } else {
        const char *choices = flag->type == FLAG_SWITCH ? "false|true|0|1" : flag->value_name;
        int index = find_choice(choices, value);
        if (index < 0)
            return error_set(err, -EINVAL, "\"%s\" is not one of %s", value, choices);
        if (flag->type == FLAG_SWITCH)
            *(bool *)flag->target = index % 2;
        else
            *(int *)flag->target = index;
    }
    return 0;
}

static const struct flag *find_flag(const struct flag *flags, const char *name, size_t length) {
    for (const struct flag *flag = flags; flag->target; flag++) {
        if (flag->type == FLAG_TABLE || flag->type == FLAG_BARE_TABLE) {
            const struct flag *found = find_flag(flag->target, name, length);
            if (found)
                return found;
        } else if (strlen(flag->name) == length && strncmp(flag->name, name, length) == 0) {
            return flag;
        }
    }
    return NULL;
}

static int read_variables(const struct flag *flags, struct error *err) {
    for (const struct flag *flag = flags; flag->target; flag++) {
        if (flag->type == FLAG_TABLE) {
            if (read_variables(flag->target, err) < 0)
                return -EINVAL;
            continue;
        }
        if (flag->type == FLAG_BARE_TABLE)
            continue;
        struct variable_name name = variable_of(flag);
        const char *value = flag->name[1] ? getenv(name.text) : NULL;
        if (value && *value && set_value(flag, value, err) < 0)
            return error_wrap(err, -EINVAL, "%s", name.text);
    }
    return 0;
}

/* What follows the dashes, or NULL. */
static const char *name_in(const char *argument) {
    bool is_letter = argument[0] == '-' && isalpha((unsigned char)argument[1]) && !argument[2];
    return is_letter ? argument + 1 : text_after(argument, "--");
}

int flags_parse(const struct flag *flags, char *const *arguments, struct error *err) {
    if (read_variables(flags, err) < 0)
        return -EINVAL;
    for (; *arguments; arguments++) {
        if (strcmp(*arguments, "--help") == 0 || strcmp(*arguments, "-h") == 0)
            return FLAGS_HELP;
        if (strcmp(*arguments, "--version") == 0)
            return FLAGS_VERSION;
        const char *name = name_in(*arguments);
        if (!name)
            return error_set(err, -EINVAL, "unexpected argument \"%s\"", *arguments);
        size_t length = strcspn(name, "=");
        const struct flag *flag = find_flag(flags, name, length);
        if (!flag)
            return error_set(err, -EINVAL, "unknown flag %.*s", (int)(name + length - *arguments),
                             *arguments);

        const char *value = name[length]                ? name + length + 1
                            : flag->type == FLAG_SWITCH ? "true"
                                                        : *++arguments;
        const char *dashes = flag->name[1] ? "--" : "-";
        if (!value)
            return error_set(err, -EINVAL, "%s%s needs a value: %s", dashes, flag->name,
                             flag->value_name);
        if (set_value(flag, value, err) < 0)
            return error_wrap(err, -EINVAL, "%s%s", dashes, flag->name);
    }
    return 0;
}

char **flags_take_operands(const struct flag *flags, char **arguments) {
    size_t count = 0;
    while (arguments[count])
        count++;
    char **operands = calloc(count + 1, sizeof(*operands));
    char **kept = arguments;
    bool has_flags_left = true;
    for (char **end = operands; operands && *arguments; arguments++) {
        const char *name = name_in(*arguments);
        if (!has_flags_left || **arguments != '-' || !(*arguments)[1]) {
            *end++ = *arguments;
        } else if (name && !*name) {
            has_flags_left = false;
        } else {
            const struct flag *flag = name ? find_flag(flags, name, strlen(name)) : NULL;
            *kept++ = *arguments;
            if (flag && flag->type != FLAG_SWITCH && arguments[1])
                *kept++ = *++arguments;
        }
    }
    if (operands)
        *kept = NULL;
    return operands;
}

static void print_table(const struct flag *flags, bool has_variables, FILE *out) {
    for (const struct flag *flag = flags; flag->target; flag++) {
        if (flag->type == FLAG_TABLE || flag->type == FLAG_BARE_TABLE) {
            print_table(flag->target, has_variables && flag->type == FLAG_TABLE, out);
            continue;
        }
        fprintf(out, "  %s%s%s%s", flag->name[1] ? "--" : "-", flag->name,
                flag->value_name ? " " : "", flag->value_name ?: "");
        if (has_variables && flag->name[1])
            fprintf(out, "  (%s)", variable_of(flag).text);
        fprintf(out, "\n        %s\n", flag->help);
    }
}

void flags_print(const struct flag *flags, FILE *out) {
    print_table(flags, true, out);
}

int flags_handle(const char *program, const char *summary, const struct flag *flags,
                 char *const *arguments) {
    struct error err = {0};
    switch (flags_parse(flags, arguments, &err)) {
    case 0:
        return -1;
    case FLAGS_HELP:
        printf("usage: %s [FLAG...]\n\n%s\n\n", program, summary);
        flags_print(flags, stdout);
        return EXIT_SUCCESS;
    case FLAGS_VERSION:
        printf("%s %s\n", program, KILN_VERSION);
        return EXIT_SUCCESS;
    default:
        fprintf(stderr, "%s: %s; see `%s --help`\n", program, err.message, program);
        return 2;
    }
}
