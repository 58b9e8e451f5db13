/* A libFuzzer target for each parser: fuzzer --target=NAME [--binary=ELF] [libFuzzer's options]. */
#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/trace/fuzz/targets.h"

static void fuzz_packed(struct span input) {
    fuzz_recording(input, NULL);
}

static const struct target {
    const char *name;
    const struct format *format; /* or else: */
    void (*run)(struct span input);
} targets[] = {
    {"xray-basic", .format = &xray_basic_format},
    {"xray-fdr", .format = &xray_fdr_format},
    {"perf", .format = &perf_format},
    {"perf-script", .format = &perf_script_format},
    {"chrome", .format = &chrome_format},
    {"probes", .format = &probes_format},
    {"self-profile", .format = &self_profile_format},
    {"summary-table", .format = &summary_table_format},
    {"time-trace", .format = &chrome_format},
    {"build", .format = &build_log_format},
    {"packed", .run = fuzz_packed},
    {"tables", .run = fuzz_tables},
    {"binary", .run = fuzz_binary},
    {"kernel-symbols", .run = fuzz_binary},
    {"call-frames", .run = fuzz_call_frames},
    {"name", .run = fuzz_name},
};

static const struct target *chosen;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    for (char **word = *argv; *word; word++) {
        const char *binary = text_after(*word, "--binary=");
        if (binary)
            recording_set_binary(binary);
        for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
            if (strcmp(text_after(*word, "--target=") ?: "", targets[i].name) == 0)
                chosen = &targets[i];
    }
    for (size_t i = 0; !chosen && i < ARRAY_SIZE(targets); i++)
        printf("--target=%s\n", targets[i].name);
    if (!chosen)
        exit(2);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (chosen->format)
        fuzz_recording((struct span){data, size}, chosen->format);
    else
        chosen->run((struct span){data, size});
    return 0;
}
