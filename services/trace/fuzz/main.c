/* A libFuzzer target for each parser: fuzzer --target=NAME [--binary=ELF] [libFuzzer's options]. */
#include "libs/base/cleanup.h"
#include "libs/testing/fuzz_main.h"
#include "services/trace/fuzz/targets.h"

/* Its context is the format, or NULL to tell that from the content. */
static void fuzz_format(struct span input) {
    static bool is_set_up;
    if (!MOVE_LEAVING(is_set_up, true) && fuzz_option("--binary="))
        recording_set_binary(fuzz_option("--binary="));
    fuzz_recording(input, fuzz_context());
}

const struct fuzz_target fuzz_targets[] = {
    {"xray-basic", fuzz_format, &xray_basic_format},
    {"xray-fdr", fuzz_format, &xray_fdr_format},
    {"perf", fuzz_format, &perf_format},
    {"perf-script", fuzz_format, &perf_script_format},
    {"chrome", fuzz_format, &chrome_format},
    {"probes", fuzz_format, &probes_format},
    {"self-profile", fuzz_format, &self_profile_format},
    {"summary-table", fuzz_format, &summary_table_format},
    {"time-trace", fuzz_format, &chrome_format},
    {"build", fuzz_format, &build_log_format},
    {"packed", .run = fuzz_format},
    {"tables", .run = fuzz_tables},
    {"binary", .run = fuzz_binary},
    {"kernel-symbols", .run = fuzz_binary},
    {"call-frames", .run = fuzz_call_frames},
    {"name", .run = fuzz_name},
    {0},
};
