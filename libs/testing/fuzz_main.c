#include "libs/testing/fuzz_main.h"

#include <stdio.h>
#include <stdlib.h>

#include "libs/base/text.h"

static char **arguments;
static const struct fuzz_target *chosen;

const void *fuzz_context(void) {
    return chosen->context;
}

const char *fuzz_option(const char *prefix) {
    const char *value = NULL;
    for (char **word = arguments; *word; word++)
        value = text_after(*word, prefix) ?: value;
    return value;
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    arguments = *argv;
    const char *name = fuzz_option("--target=") ?: "";
    for (chosen = fuzz_targets; chosen->name; chosen++)
        if (strcmp(name, chosen->name) == 0)
            return 0;
    for (const struct fuzz_target *target = fuzz_targets; target->name; target++)
        printf("--target=%s\n", target->name);
    exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    chosen->run((struct span){data, size});
    return 0;
}
