#include "services/trace/queries/diff.h"

#include "libs/base/cleanup.h"

enum {
    /* Beyond this, each is compared with only so many of its namesakes. */
    MAX_CANDIDATES = 256,
};

struct row {
    const char *symbol;
    const char *file;
    int side;
    bool is_paired;
    struct change change;
};

static int compare_rows(const void *left, const void *right) {
    const struct row *a = left;
    const struct row *b = right;
    return strcmp(a->symbol, b->symbol) ?: COMPARE(a->side, b->side) ?: strcmp(a->file, b->file);
}

static size_t common_end(const char *a, const char *b) {
    size_t a_length = strlen(a);
    size_t b_length = strlen(b);
    size_t length = 0;
    while (length < a_length && length < b_length &&
           a[a_length - 1 - length] == b[b_length - 1 - length])
        length++;
    return length;
}

static struct row *closest(const struct row *row, struct row *others, size_t count) {
    struct row *best = NULL;
    for (size_t i = 0, tried = 0; i < count && tried < MAX_CANDIDATES;
         tried += !others[i++].is_paired)
        if (!others[i].is_paired &&
            (!best || common_end(row->file, others[i].file) > common_end(row->file, best->file)))
            best = &others[i];
    return best;
}

/* The rows have one symbol. Two are paired if each is the other's closest. */
static int pair(struct row *rows, size_t count, change_vector *out) {
    size_t base_count = COUNT_LEADING(i, count, rows[i].side == 0);
    int r = 0;
    for (size_t i = base_count; i < count && r == 0; i++) {
        struct row *base = closest(&rows[i], rows, base_count);
        if (base && closest(base, rows + i, count - i) == &rows[i]) {
            base->is_paired = true;
            rows[i].change.sides[0] = base->change.sides[0];
        }
        r = vector_push(out, rows[i].change);
    }
    for (size_t i = 0; i < base_count && r == 0; i++)
        r = rows[i].is_paired ? 0 : vector_push(out, rows[i].change);
    return r;
}

static uint64_t size_of(const struct change *change) {
    uint64_t before = change->sides[0].self_ns;
    uint64_t after = change->sides[1].self_ns;
    return before > after ? before - after : after - before;
}

static int compare_changes(const void *left, const void *right) {
    const struct change *a = left;
    const struct change *b = right;
    return COMPARE(size_of(b), size_of(a))
               ?: strcmp(run_text(a->run, a->function->symbol),
                         run_text(b->run, b->function->symbol));
}

static size_t add_up_equals(struct row *rows, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || compare_rows(&rows[kept - 1], &rows[i]) != 0) {
            rows[kept++] = rows[i];
            continue;
        }
        struct change_side *sum = &rows[kept - 1].change.sides[rows[i].side];
        const struct change_side *part = &rows[i].change.sides[rows[i].side];
        sum->calls += part->calls;
        sum->self_ns += part->self_ns;
        sum->inclusive_ns += part->inclusive_ns;
    }
    return kept;
}

int diff_views(const struct view views[2], change_vector *ret) {
    AUTO(vector) VECTOR(struct row) rows = {0};
    int r = 0;
    for (int side = 0; side < 2; side++) {
        const struct view *view = &views[side];
        VECTOR_EACH (totals, &view->profile->totals) {
            const struct function *function = &view->run->functions.items[totals->function];
            struct row row = {run_text(view->run, function->symbol),
                              run_text(view->run, function->file), side,
                              .change = {view->run, .function = function}};
            row.change.sides[side] = (struct change_side){
                totals->calls, view_ns(view, totals->self), view_ns(view, totals->inclusive)};
            r = r ?: vector_push(&rows, row);
        }
    }
    vector_sort(&rows, compare_rows);
    rows.count = add_up_equals(rows.items, rows.count);
    for (size_t done = 0, count; done < rows.count && r == 0; done += count) {
        struct row *first = &rows.items[done];
        for (count = 1;
             done + count < rows.count && strcmp(first[count].symbol, first->symbol) == 0;)
            count++;
        r = pair(first, count, ret);
    }
    vector_sort(ret, compare_changes);
    return r;
}
