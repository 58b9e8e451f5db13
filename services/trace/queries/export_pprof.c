/* A function's id is its index plus 1. */
#include "libs/base/cleanup.h"
#include "libs/pprof/pprof.h"
#include "services/trace/queries/export.h"

struct writer {
    const struct view *view;
    struct pprof *pprof;
};

static int add_sample(void *context, const uint32_t *functions, size_t depth, uint64_t count,
                      uint64_t weight) {
    const struct writer *writer = context;
    while (depth > 0)
        pprof_add_frame(writer->pprof, (uint64_t)functions[--depth] + 1);
    pprof_add_sample(writer->pprof, (uint64_t[]){count, view_ns(writer->view, weight)}, 2);
    return writer->pprof->result;
}

int export_pprof(struct exporter *exporter) {
    const struct view *view = exporter->view;
    const TRACE(Run) *summary = view->summary;
    AUTO(pprof) struct pprof pprof = {exporter->sink, .context = exporter->context};
    pprof_start(&pprof, summary->n_binaries ? summary->binaries[0]->name : "",
                summary->duration_ns);
    pprof_add_type(&pprof, view->event ? "samples" : "calls", "count", false);
    pprof_add_type(&pprof, view->event ? "cpu" : "wall", "nanoseconds", false);
    for (size_t i = 0; i < view->run->functions.count && pprof.result == 0; i++) {
        const struct function *function = &view->run->functions.items[i];
        pprof_add_function(&pprof, i + 1, run_text(view->run, function->symbol),
                           run_text(view->run, function->file), function->line);
    }
    return exporter_visit_stacks(exporter, add_sample, &(struct writer){view, &pprof})
               ?: pprof_finish(&pprof);
}
