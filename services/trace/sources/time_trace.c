#include "services/trace/sources/time_trace.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/symbols/demangle.h"
#include "libs/symbols/function_path.h"
#include "services/trace/run/stretches.h"

void time_trace_cleanup(struct time_trace *trace) {
    vector_cleanup(&trace->steps);
    string_table_cleanup(&trace->details);
}

int time_trace_add(struct time_trace *trace, struct span name, struct span detail, uint32_t thread,
                   uint64_t start_ns, uint64_t end_ns) {
    static const struct {
        const char *name;
        enum cost_kind kind;
    } kinds[] = {
        {"Frontend", COST_FRONT_END},
        {"Backend", COST_BACK_END},
        {"Source", COST_INCLUDE},
        {"InstantiateClass", COST_TEMPLATE},
        {"InstantiateFunction", COST_TEMPLATE},
        {"OptFunction", COST_FUNCTION},
    };
    if (span_equal(name, span_of_text("ExecuteCompiler"))) {
        trace->is_clangs = true;
        trace->wall_ns = end_ns - start_ns;
    }
    if (span_equal(name, span_of_text("OptModule")))
        trace->module = string_table_add(&trace->details, detail);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (span_equal(name, span_of_text(kinds[i].name)))
            return vector_add(&trace->steps, start_ns, end_ns, thread, (uint32_t)trace->steps.count,
                              kinds[i].kind, string_table_add(&trace->details, detail));
    return 0;
}

/* Each before those within it, which clang writes first. */
static int compare_steps(const void *left, const void *right) {
    const struct step *a = left;
    const struct step *b = right;
    return COMPARE(a->thread, b->thread) ?: COMPARE(a->start_ns, b->start_ns)
               ?: COMPARE(b->end_ns, a->end_ns) ?: COMPARE(b->order, a->order);
}

struct adder {
    struct draft *draft;
    const struct logged_build *build; /* NULL for a trace alone */
    uint32_t unit;                    /* the name of the file that was compiled */
    struct buffer text;
    struct buffer set;
    /* The headers that are being read. */
    VECTOR(struct include {
        uint64_t end_ns;
        uint64_t cost;
    })
    includes;
    /* By kind and name: the latest step that counted. One within it has counted already. */
    struct id_map counted;
};

static void adder_cleanup(struct adder *adder) {
    buffer_cleanup(&adder->text);
    buffer_cleanup(&adder->set);
    vector_cleanup(&adder->includes);
    id_map_cleanup(&adder->counted);
}

static int64_t add(struct adder *adder, enum cost_kind kind, uint32_t name, uint64_t parent,
                   const struct step *step) {
    return sums_add_cost(adder->draft,
                         (struct cost){kind, name, parent, step->end_ns - step->start_ns, 1});
}

static int64_t add_outermost(struct adder *adder, enum cost_kind kind, uint32_t name,
                             const struct step *steps, uint32_t index) {
    uint32_t *latest = id_map_at(&adder->counted, id_pair(kind, name));
    if (!latest)
        return -ENOMEM;
    const struct step *step = &steps[index], *other = *latest == ID_NONE ? NULL : &steps[*latest];
    if (other && other->thread == step->thread && other->end_ns >= step->end_ns)
        return 0;
    *latest = index;
    /* clang times its front end in two parts. */
    bool is_part = other && kind == COST_FRONT_END;
    return sums_add_cost(adder->draft,
                         (struct cost){kind, name, 0, step->end_ns - step->start_ns, !is_part});
}

/* As opposed to a source that a unity build includes, whose own includes count as direct. */
static bool is_header(const char *path) {
    static const char *const sources[] = {".c", ".cc", ".cpp", ".cxx", ".c++", ".m", ".mm", ".cu"};
    const char *suffix = strrchr(path, '.') ?: "";
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
        if (strcasecmp(suffix, sources[i]) == 0)
            return false;
    return true;
}

static int64_t add_include(struct adder *adder, const char *path, const struct step *step) {
    while (adder->includes.count > 0 && vector_last(&adder->includes)->end_ns < step->end_ns)
        adder->includes.count--;
    if (!is_header(path))
        return 0;
    while (text_after(path, "./") || text_after(path, ".\\"))
        path += 2;
    struct span text = {path, strnlen(path, PATH_MAX)};
    uint32_t name = adder->build && text.size < PATH_MAX
                        ? build_short_path(adder->draft, adder->build, path)
                        : draft_string(adder->draft, text);
    int64_t cost = add(adder, COST_INCLUDE, name,
                       adder->includes.count ? vector_last(&adder->includes)->cost : 0, step);
    return cost <= 0 ? cost : vector_add(&adder->includes, step->end_ns, (uint64_t)cost);
}

/* Once by its own name, and once with all that differ from it in template arguments only. */
static int64_t add_code(struct adder *adder, const char *detail, const struct step *steps,
                        uint32_t index) {
    const struct step *step = &steps[index];
    bool is_template = step->kind == COST_TEMPLATE;
    adder->text.size = adder->set.size = 0;
    demangle(detail, &adder->text);
    if (adder->text.failed)
        return -ENOMEM;
    function_template((const char *)adder->text.data, &adder->set);
    struct span own = buffer_span(&adder->text), set = buffer_span(&adder->set);
    int64_t r = adder->set.failed
                    ? -ENOMEM
                    : add(adder, step->kind, draft_string(adder->draft, own), 0, step);
    if (r < 0 || (!is_template && span_equal(own, set)))
        return r;
    return add_outermost(adder, is_template ? COST_TEMPLATE_SET : COST_FUNCTION_SET,
                         draft_string(adder->draft, set), steps, index);
}

static int cover(const struct time_trace *trace, enum cost_kind kind, uint64_t *ret_ns) {
    AUTO(vector) stretch_vector stretches = {0};
    VECTOR_EACH (step, &trace->steps)
        if (step->kind == kind && vector_add(&stretches, step->start_ns, step->end_ns) < 0)
            return -ENOMEM;
    *ret_ns = stretches_cover_ns(&stretches);
    return 0;
}

static int add_compile(const struct time_trace *trace, struct source *source, uint32_t name) {
    struct compile compile = {name, 0, COMPILER_CLANG, trace->wall_ns, .thread_ns = trace->wall_ns};
    return cover(trace, COST_FRONT_END, &compile.front_end_ns)
               ?: cover(trace, COST_BACK_END, &compile.back_end_ns)
               ?: cover(trace, COST_TEMPLATE, &compile.instantiation_ns)
               ?: source_add_compile(source, compile);
}

int time_trace_finish(struct time_trace *trace, struct source *source) {
    struct draft *draft = source->draft;
    if (!trace->is_clangs)
        return 0;
    draft_source(draft)->format = "time-trace";
    const char *unit = trace->module ? string_table_text(&trace->details, trace->module)
                                     : draft_source(draft)->name;
    AUTO(adder)
    struct adder adder = {draft, source->nest ? &source->all->build : NULL,
                          .unit = draft_string(draft, span_of_text(unit))};
    vector_sort(&trace->steps, compare_steps);
    const struct step *steps = trace->steps.items;
    int64_t r = trace->details.bytes.failed ? -ENOMEM : 0;
    for (uint32_t i = 0; i < trace->steps.count && r >= 0; i++) {
        const char *detail = string_table_text(&trace->details, steps[i].detail);
        if (i > 0 && steps[i].thread != steps[i - 1].thread)
            adder.includes.count = 0;
        if (steps[i].kind == COST_FRONT_END || steps[i].kind == COST_BACK_END)
            r = add_outermost(&adder, steps[i].kind, adder.unit, steps, i);
        else
            r = steps[i].kind == COST_INCLUDE ? add_include(&adder, detail, &steps[i])
                                              : add_code(&adder, detail, steps, i);
    }
    return r < 0 ? (int)r : add_compile(trace, source, adder.unit);
}
