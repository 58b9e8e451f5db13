#include "services/trace/sources/program_tracks.h"

#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"

enum {
    /* Programs beyond these are in the tree, and on no track. */
    MAX_TRACKS = 1024,
};

struct layout {
    struct draft *draft;
    uint64_t origin_ticks;
    VECTOR(struct track {
        uint32_t thread;
        uint64_t end_ns;
        const struct build_program *innermost; /* that has been entered, and not left */
    }) tracks;
    VECTOR(uint64_t) taken_until_ns; /* for each program: the place beneath it */
};

static void layout_cleanup(struct layout *layout) {
    vector_cleanup(&layout->tracks);
    vector_cleanup(&layout->taken_until_ns);
}

static int add_track(struct layout *layout) {
    struct draft *draft = layout->draft;
    size_t number = layout->tracks.count + 1;
    int64_t thread = draft_thread(draft, 0, MAX_LANES + number, NS_PER_SECOND);
    if (thread < 0)
        return (int)thread;
    char name[32];
    snprintf(name, sizeof(name), "programs %zu", number);
    draft->run.threads.items[thread].name = draft_string(draft, span_of_text(name));
    draft->run.threads.items[thread].process_name = draft_string(draft, span_of_text("build"));
    return vector_add(&layout->tracks, .thread = (uint32_t)thread);
}

static int choose_track(struct layout *layout, struct build_program *program) {
    const struct build_program *parent = run_parent(&layout->draft->run, program);
    if (parent && parent->track &&
        layout->taken_until_ns.items[program->parent - 1] <= program->start_ns &&
        program->start_ns < program_end_ns(parent)) {
        layout->taken_until_ns.items[program->parent - 1] = program_end_ns(program);
        program->track = parent->track;
        program->track_depth = parent->track_depth + 1;
        return 0;
    }
    size_t index = 0;
    while (index < layout->tracks.count && layout->tracks.items[index].end_ns > program->start_ns)
        index++;
    if (index == MAX_TRACKS)
        return 0;
    int r = index == layout->tracks.count ? add_track(layout) : 0;
    if (r < 0)
        return r;
    layout->tracks.items[index].end_ns = program_end_ns(program);
    program->track = index + 1;
    return 0;
}

static int add_event(const struct layout *layout, const struct track *track,
                     const struct build_program *program, enum event_kind kind) {
    int64_t function = draft_function_worded(layout->draft, (uint32_t)program->name);
    if (function < 0)
        return (int)function;
    /* It is no row of a compiler's profile. */
    layout->draft->run.functions.items[function].item = ID_NONE;
    uint64_t ns = kind == EVENT_ENTER ? program->start_ns : program_end_ns(program);
    return draft_add_event(layout->draft, track->thread, layout->origin_ticks + ns,
                           (uint32_t)function, kind);
}

static int leave_to_depth(const struct layout *layout, struct track *track, uint64_t depth) {
    while (track->innermost && track->innermost->track_depth >= depth) {
        const struct build_program *program = track->innermost;
        int r = add_event(layout, track, program, EVENT_EXIT);
        if (r < 0)
            return r;
        track->innermost = program->track_depth ? run_parent(&layout->draft->run, program) : NULL;
    }
    return 0;
}

static int add_program(struct layout *layout, struct build_program *program) {
    int r = choose_track(layout, program);
    if (r < 0 || !program->track)
        return r;
    struct track *track = &layout->tracks.items[program->track - 1];
    r = leave_to_depth(layout, track, program->track_depth);
    if (r < 0)
        return r;
    track->innermost = program;
    return add_event(layout, track, program, EVENT_ENTER);
}

int program_tracks_add(struct draft *draft, const struct logged_build *build) {
    AUTO(layout) struct layout layout = {draft, .origin_ticks = build->origin_ticks};
    if (vector_extend(&layout.taken_until_ns, draft->run.programs.count) < 0)
        return -ENOMEM;
    VECTOR_EACH (program, &draft->run.programs) {
        int r = program->command ? 0 : add_program(&layout, program);
        if (r < 0)
            return r;
    }
    VECTOR_EACH (track, &layout.tracks) {
        int r = leave_to_depth(&layout, track, 0);
        if (r < 0)
            return r;
    }
    return 0;
}
