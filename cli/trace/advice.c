#include "cli/trace/advice.h"

#include <inttypes.h>

#include "libs/base/text.h"

#define TIME(ns) quantity_of_ns(ns).text

enum {
    LINE_COLUMNS = 100,
    INDENT = 12,
};

void print_chain(const TRACE(IncludeChain) *chain, int indent, FILE *out) {
    fprintf(out, "%*s%s, %" PRIu64 "x: %s", indent, "", TIME(chain->time_ns), chain->count,
            chain->n_headers ? "through " : "directly");
    for (size_t i = 0; i < chain->n_headers; i++) {
        fputs(i ? " > " : "", out);
        print_name(path_basename(chain->headers[i]), out);
    }
    fputc('\n', out);
}

void print_compile(const TRACE(Compile) *compile, FILE *out) {
    fprintf(out, "  %10s  ", compile->wall_ns ? TIME(compile->wall_ns) : "?");
    print_short_name(compile->name, out);
    fputc(':', out);
    if (strcmp(compile->reuse, "incremental") == 0 && compile->wall_ns)
        fprintf(out, " an incremental build, with %" PRIu32 " of %" PRIu32 " units reused;",
                compile->reused_unit_count,
                compile->reused_unit_count + compile->compiled_unit_count);
    else if (strcmp(compile->reuse, "incremental") == 0)
        fprintf(out, " an incremental build; units reused: %" PRIu32, compile->reused_unit_count);
    else if (strcmp(compile->reuse, "fresh") == 0)
        fputs(" a fresh build, with nothing reused;", out);
    else if (!compile->wall_ns)
        fputs(" its rows show no reuse, so it was a fresh build unless such rows were left out",
              out);
    if (compile->wall_ns)
        fprintf(out, " front end %s, back end %s", TIME(compile->front_end_ns),
                TIME(compile->back_end_ns));
    if (compile->link_ns)
        fprintf(out, ", link %s", TIME(compile->link_ns));
    fputc('\n', out);
}

static void print_paragraph(const char *title, const char *text, FILE *out) {
    int column = fprintf(out, "  %-*s", INDENT - 3, title);
    for (text += strspn(text, " "); *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column >= INDENT && column + 1 + length > LINE_COLUMNS)
            column = fprintf(out, "\n%*s", INDENT - 1, "") - 1;
        fputc(' ', out);
        for (column += 1 + length; length > 0; length--)
            print_name((char[]){*text++, '\0'}, out);
    }
    fputc('\n', out);
}

void print_advice(const TRACE(Advice) *advice, FILE *out) {
    fputs("\nAdvice: ", out);
    print_name(advice->rule, out);
    fprintf(out, " (saves at most %s)\n", TIME(advice->max_saving_ns));
    print_paragraph("Evidence", advice->evidence, out);
    print_paragraph("Meaning", advice->explanation, out);
    print_paragraph("Change", advice->change, out);
    for (const char *at = advice->kiln_yaml; *at; at++) {
        if (at == advice->kiln_yaml || at[-1] == '\n')
            fprintf(out, "%*s", INDENT + 2, "");
        if (*at == '\n')
            fputc('\n', out);
        else
            print_name((char[]){*at, '\0'}, out);
    }
}
