/* Summarize. */
#include "services/trace/rows.h"
#include "services/trace/services.h"

int handle_summarize(struct rpc_call *call, const TRACE(SummarizeRequest) *request,
                     struct error *err) {
    AUTO(stored_run) struct stored_run stored;
    AUTO(summary) struct summary summary = {0};
    AUTO(cost_report) struct cost_report report = {0};
    AUTO(schedule) struct schedule schedule = {0};
    AUTO(advice_list) struct advice_list advice = {0};
    struct view view;
    int r = open_view(call, request->run_id, "", &stored, &view, err)
                ?: summary_make(&view, rpc_call_claim(call)->quota, &summary, err)
                       ?: cost_report_make(view.run, &report) ?: advice_make_schedule(view.summary, view.run, &schedule) ?: advice_find(view.summary, &schedule, &advice);
    if (r != 0)
        return r;
    TRACE(SummarizeResponse) response = TRACE_INIT(SUMMARIZE_RESPONSE);
    response.run = (TRACE(Run) *)view.summary;
    response.total_ns = summary.total_ns;
    response.wall_ns = view.summary->duration_ns;
    response.has_wall_times = view.run->threads.count > 0;
    VECTOR_EACH (cost, &view.run->costs) {
        response.front_end_ns += cost->kind == COST_FRONT_END ? cost->amount : 0;
        response.back_end_ns += cost->kind == COST_BACK_END ? cost->amount : 0;
    }
    AUTO(arena) struct arena arena = {0};
    AUTO(pager) struct pager pager = {call, &response.base, .err = err};
    size_t limit = request->limit ?: SIZE_MAX;
    for (size_t i = 0; i < summary.rows.count && i < limit && r == 0; i++)
        r = rows_add_item(&pager, view.run, &summary, &summary.rows.items[i]);
    return r ?: rows_add_costs(&pager, &arena, view.run, &report, limit, true)
             ?: rows_add_compiles(&pager, view.run, limit) ?: rows_add_advice(&pager, &advice) ?: pager_flush(&pager);
}
