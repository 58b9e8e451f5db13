#include "services/trace/run/run.h"

void profile_cleanup(struct profile *profile) {
    vector_cleanup(&profile->nodes);
    vector_cleanup(&profile->totals);
    vector_cleanup(&profile->edges);
}

void run_cleanup(struct run *run) {
    string_table_cleanup(&run->strings);
    vector_cleanup(&run->functions);
    vector_cleanup(&run->threads);
    vector_cleanup(&run->blocks);
    buffer_cleanup(&run->sketches);
    VECTOR_EACH (profile, &run->profiles)
        profile_cleanup(profile);
    vector_cleanup(&run->profiles);
    vector_cleanup(&run->items);
    vector_cleanup(&run->costs);
    vector_cleanup(&run->compiles);
    vector_cleanup(&run->commands);
    vector_cleanup(&run->needs);
    vector_cleanup(&run->headers);
    vector_cleanup(&run->programs);
}
