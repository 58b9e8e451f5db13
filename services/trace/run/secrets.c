#include "services/trace/run/secrets.h"

#include "libs/base/cleanup.h"
#include "libs/base/mask.h"

void secrets_mask_summary(TRACE(Run) *summary) {
    for (size_t i = 0; i < summary->n_labels; i++)
        mask_in_place(NULL, summary->labels[i]->key, summary->labels[i]->value);
    for (size_t i = 0; i < summary->n_sources; i++)
        mask_in_place(NULL, NULL, summary->sources[i]->name);
    for (size_t i = 0; i < summary->n_warnings; i++)
        mask_in_place(NULL, NULL, summary->warnings[i]);
    if (summary->build)
        mask_in_place(NULL, NULL, summary->build->command);
}

static void mask_string(struct run *run, uint64_t id) {
    mask_in_place(NULL, NULL, run_text(run, id));
}

void secrets_mask_tables(struct run *run) {
    VECTOR_EACH (function, &run->functions) {
        /* A binary's symbols are no command lines, whatever they look like. */
        if (function->binary != ID_NONE)
            continue;
        mask_string(run, function->symbol);
        mask_string(run, function->path);
    }
    VECTOR_EACH (thread, &run->threads) {
        mask_string(run, thread->name);
        mask_string(run, thread->process_name);
    }
    VECTOR_EACH (command, &run->commands) {
        const uint64_t texts[] = {command->name,      command->tool,   command->source,
                                  command->output,    command->linker, command->cause_subject,
                                  command->cause_text};
        for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
            mask_string(run, texts[i]);
    }
    VECTOR_EACH (program, &run->programs) {
        mask_string(run, program->name);
        mask_string(run, program->command_line);
        mask_string(run, program->pattern);
    }
    VECTOR_EACH (item, &run->items)
        mask_string(run, item->label);
    VECTOR_EACH (cost, &run->costs)
        mask_string(run, cost->name);
    VECTOR_EACH (compile, &run->compiles)
        mask_string(run, compile->name);
    VECTOR_EACH (header, &run->headers)
        mask_string(run, header->path);
}
