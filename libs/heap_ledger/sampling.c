#include "libs/heap_ledger/sampling.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/flags.h"

static const struct variable {
    const char *name;
    size_t offset;
    bool is_size; /* it may have a unit, as 500M has */
} variables[] = {
    {"KILN_HEAP_SAMPLE_BYTES", offsetof(struct heap_sampling, sample_bytes), true},
    {HEAP_LIMIT_VARIABLE, offsetof(struct heap_sampling, max_allocation_bytes), true},
    {"KILN_HEAP_MAX_LEDGER_SIZE", offsetof(struct heap_sampling, max_ledger_bytes), true},
    {"KILN_HEAP_SEED", offsetof(struct heap_sampling, seed), false},
};
_Static_assert(ARRAY_SIZE(variables) == HEAP_SAMPLING_VARIABLE_COUNT, "each field has a row");

bool heap_sampling_format(const struct heap_sampling *sampling, size_t index,
                          char ret[HEAP_SAMPLING_ENTRY_BYTES]) {
    uint64_t value;
    memcpy(&value, (const char *)sampling + variables[index].offset, sizeof(value));
    *ret = '\0';
    if (value == 0)
        return false;
    snprintf(ret, HEAP_SAMPLING_ENTRY_BYTES, "%s=%" PRIu64, variables[index].name, value);
    return true;
}

struct heap_sampling heap_sampling_from_environment(void (*report)(const char *name,
                                                                   const char *text)) {
    struct heap_sampling sampling = {0};
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        const struct variable *variable = &variables[i];
        const char *text = getenv(variable->name);
        if (!text || !*text)
            continue;
        uint64_t value = 0;
        if (!variable->is_size)
            value = strtoull(text, NULL, 10);
        else if (flags_parse_size(text, &value) < 0)
            report(variable->name, text);
        memcpy((char *)&sampling + variable->offset, &value, sizeof(value));
    }
    return sampling;
}
