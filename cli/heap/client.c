#include "cli/heap/client.h"

static struct {
    uint32_t pid;
    const char *program;
    const char *command_id;
    int measure;
    uint32_t depth;
    bool expands_frames;
} chosen = {.program = "", .command_id = "", .depth = UINT32_MAX};

const struct flag view_flags[] = {
    {"by", FLAG_CHOICE, &chosen.measure, "retained|allocated|peak",
     "What is still there, the default; all there ever was; or what was there at the peak."},
    {"pid", FLAG_NUMBER, &chosen.pid, "PID", "Only this process."},
    {"program", FLAG_TEXT, &chosen.program, "NAME",
     "Only the processes of this program, such as cc1."},
    {"command-id", FLAG_TEXT, &chosen.command_id, "ID",
     "Only those of this command of `kiln build --heap`."},
    {"depth", FLAG_NUMBER, &chosen.depth, "N",
     "Merge the stacks that agree in so many innermost frames; 0 for whole stacks. Default: 8 in "
     "text for people, and else 0."},
    {"expand-frames", FLAG_SWITCH, &chosen.expands_frames, NULL,
     "Show inlined calls, files and lines."},
    {0},
};

HEAP(View) view_of_flags(uint32_t default_depth) {
    HEAP(View) view = HEAP_INIT(VIEW);
    view.pid = chosen.pid;
    view.program = (char *)chosen.program;
    view.command_id = (char *)chosen.command_id;
    view.measure = (HEAP(Measure))(chosen.measure + 1);
    view.depth = chosen.depth == UINT32_MAX ? default_depth : chosen.depth;
    view.expand_frames = chosen.expands_frames;
    return view;
}

int find_profile_operand(const struct options *options, char **ret, struct error *err) {
    *ret = options->operands[0] ?: "latest";
    return expect_operands(options, 0, 1, "a profile", err);
}
