#include "services/trace/sources/rustc_parts.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

enum rustc_part rustc_part_of(const char *label) {
    static const struct {
        const char *pattern;
        enum rustc_part part;
    } parts[] = {
        {"codegen_module", PART_UNIT},
        {"codegen_copy_artifacts_from_incr_cache", PART_REUSE},
        {"incr_comp_prepare_session_directory", PART_SESSION},
        {"codegen_crate", PART_BACK_END},
        {"finish_ongoing_codegen", PART_BACK_END},
        {"LLVM_*", PART_BACK_END},
        {"link_binary", PART_LINK},
        {"expand_crate", PART_MACROS},
        {"monomorphization_collector_graph_walk", PART_COLLECTOR},
        {"symbol_name", PART_INSTANCE},
        {"optimized_mir", PART_BODY},
    };
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (text_matches(label, parts[i].pattern))
            return parts[i].part;
    return PART_OTHER;
}

void rustc_parts_cleanup(struct rustc_parts *parts) {
    for (size_t i = 0; i < PART_COUNT; i++)
        vector_cleanup(&parts->stretches[i]);
}

static void count(struct compile *compile, enum rustc_part part, uint64_t times, uint64_t ns) {
    compile->compiled_unit_count += part == PART_UNIT ? times : 0;
    compile->reused_unit_count += part == PART_REUSE ? times : 0;
    compile->reuse_thread_ns += part == PART_REUSE ? ns : 0;
    compile->session_ns += part == PART_SESSION ? ns : 0;
    compile->instance_count += part == PART_INSTANCE ? times : 0;
    compile->body_count += part == PART_BODY ? times : 0;
}

static int add_stretch(stretch_vector *stretches, struct stretch stretch) {
    /* They come from the last to the first, each before those within it. */
    if (stretches->count > 0 && vector_last(stretches)->start_ns <= stretch.start_ns &&
        stretch.end_ns <= vector_last(stretches)->end_ns)
        return 0;
    return vector_push(stretches, stretch);
}

int rustc_parts_add(struct rustc_parts *parts, enum rustc_part part, struct stretch stretch) {
    count(&parts->compile, part, 1, stretch.end_ns - stretch.start_ns);
    if (part == PART_OTHER || part == PART_SESSION || part == PART_INSTANCE || part == PART_BODY)
        return 0;
    return (part == PART_REUSE ? add_stretch(&parts->stretches[PART_BACK_END], stretch) : 0)
               ?: add_stretch(&parts->stretches[part == PART_UNIT ? PART_BACK_END : part], stretch);
}

int rustc_parts_finish(struct rustc_parts *parts, uint64_t wall_ns) {
    struct compile *compile = &parts->compile;
    compile->wall_ns = wall_ns;
    compile->link_ns = stretches_cover_ns(&parts->stretches[PART_LINK]);
    compile->macro_ns = stretches_cover_ns(&parts->stretches[PART_MACROS]);
    compile->instantiation_ns = stretches_cover_ns(&parts->stretches[PART_COLLECTOR]);
    compile->reuse_ns = stretches_cover_ns(&parts->stretches[PART_REUSE]);
    VECTOR_EACH (stretch, &parts->stretches[PART_LINK])
        if (vector_push(&parts->stretches[PART_BACK_END], *stretch) < 0)
            return -ENOMEM;
    uint64_t late_ns = stretches_cover_ns(&parts->stretches[PART_BACK_END]);
    compile->back_end_ns = late_ns - compile->link_ns;
    compile->front_end_ns = wall_ns - late_ns;
    return 0;
}

int rustc_parts_add_table(struct draft *draft) {
    struct run *run = &draft->run;
    struct compile compile = {.name = draft_string(draft, span_of_text(draft_source(draft)->name))};
    VECTOR_EACH (cost, &run->costs)
        compile.thread_ns += cost->kind == COST_THREAD_TIME ? cost->amount : 0;
    VECTOR_EACH (item, &run->items) {
        const char *label = run_text(run, item->label);
        enum rustc_part part = rustc_part_of(label);
        count(&compile, part, item->count, item->time_ns);
        compile.load_ns += item->load_ns;
        /* Rows may have been left out, so an inner one stands in for the one around it. */
        uint64_t *ns = part == PART_LINK || strcmp(label, "run_linker") == 0 ? &compile.link_ns
                       : part == PART_MACROS || strcmp(label, "expand_proc_macro") == 0
                           ? &compile.macro_ns
                           : NULL;
        if (ns && item->time_ns > *ns)
            *ns = item->time_ns;
    }
    compile.reuse_ns = compile.reuse_thread_ns;
    return vector_push(&run->compiles, compile);
}
