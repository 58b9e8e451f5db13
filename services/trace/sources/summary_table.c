/* What measureme's `summarize` prints, as people paste it: with any borders or none, rows left out,
 * and prose around it. A table's heading says which columns it has. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/base/text_file.h"
#include "services/trace/sources/source.h"

enum {
    MAX_LINE_BYTES = 65536,
    MAX_CELLS = 16,
    MAX_LATER_BYTES = 16 << 20,
};

enum column {
    COLUMN_LABEL,
    COLUMN_SELF,
    COLUMN_SHARE,
    COLUMN_TIME,
    COLUMN_COUNT,
    COLUMN_HITS,
    COLUMN_BLOCKED,
    COLUMN_LOAD,
    COLUMN_HASHING,
    COLUMN_SIZE,
    COLUMN_OF_DIFF,
    COLUMN_KINDS,
};

static const char *const titles[COLUMN_KINDS] = {
    "Item",
    "Self time",
    "% of total time",
    "Time",
    "Item count",
    "Cache hits",
    "Blocked time",
    "Incremental load time",
    "Incremental result hashing time",
    "Artifact Size",
    "Self Time Change",
};

struct cells {
    size_t count;
    char *texts[MAX_CELLS];
};

struct layout {
    size_t cell_count;
    bool has_bare_margin;        /* it starts with a bar, and no words stand before that */
    size_t places[COLUMN_KINDS]; /* plus 1, or 0 */
};

struct reader {
    struct source *source;
    uint64_t offset;
    uint64_t line_number;
    bool has_table;
    struct layout layout; /* of no cells between tables */
    uint64_t total_ns;
    /* Where the total is missing, the row with the largest share tells it best. */
    double top_share;
    uint64_t top_self_ns;
    uint64_t self_sum_ns;
};

/* In place. Box-drawing characters become bars, and no-break spaces plain ones. */
static void simplify(char *line) {
    static const char *const forms[][2] = {
        {"\u2502", "|"}, {"\u2506", "|"}, {"\u00a0", " "}, {"\u202f", " "}};
    for (const char *from = line; (*line = *from); line++) {
        size_t length = 1;
        for (size_t i = 0; length == 1 && i < ARRAY_SIZE(forms); i++)
            if (text_after(from, forms[i][0])) {
                length = strlen(forms[i][0]);
                *line = *forms[i][1];
            }
        from += length;
    }
}

static struct cells split(char *line) {
    simplify(line);
    struct cells cells = {0};
    while (line && cells.count < MAX_CELLS)
        cells.texts[cells.count++] = text_trim(strsep(&line, "|"));
    return cells;
}

static bool has_letters(const char *text) {
    while (*text && !isalpha((unsigned char)*text))
        text++;
    return *text;
}

static bool read_heading(const struct cells *cells, struct layout *ret) {
    struct layout layout = {.has_bare_margin = !has_letters(cells->texts[0])};
    for (size_t i = 0; i < cells->count; i++)
        for (size_t column = 0; column < COLUMN_KINDS; column++)
            if (strcasecmp(cells->texts[i], titles[column]) == 0)
                layout.cell_count = layout.places[column] = i + 1;
    if (!layout.places[COLUMN_LABEL] || !(layout.places[COLUMN_SELF] || layout.places[COLUMN_SIZE]))
        return false;
    *ret = layout;
    return true;
}

/* --- Cells. Each function returns whether all of the text is what it takes. */

static bool parse_time(const char *text, uint64_t *ret) {
    static const struct {
        const char *name;
        long double ns;
    } units[] = {{"ns", 1},   {"\u00b5s", 1e3}, {"\u03bcs", 1e3}, {"\xb5s", 1e3},
                 {"us", 1e3}, {"ms", 1e6},      {"s", 1e9}};
    size_t length = strspn(text, "0123456789.");
    char *end;
    long double number = strtold(text, &end);
    const char *unit = text + length + strspn(text + length, " ");
    for (size_t i = 0; length > 0 && end == text + length && i < ARRAY_SIZE(units); i++)
        if (strcmp(unit, units[i].name) == 0 && number * units[i].ns < 1e18L) {
            *ret = (uint64_t)(number * units[i].ns + 0.5L);
            return true;
        }
    return false;
}

static bool parse_count(const char *text, const char *unit, uint64_t *ret) {
    size_t length = strspn(text, "0123456789");
    *ret = strtoull(text, NULL, 10);
    const char *rest = text + length + strspn(text + length, " ");
    return length > 0 && length < 19 && (!*rest || strcmp(rest, unit) == 0);
}

static bool parse_share(const char *text, double *ret) {
    char *end;
    *ret = strtod(text, &end);
    return isdigit((unsigned char)*text) && (!*end || strcmp(end, "%") == 0) && isfinite(*ret);
}

/* --- Rows. */

static const char *cell_of(const struct reader *reader, const struct cells *cells,
                           enum column column) {
    size_t place = reader->layout.places[column];
    return place && place <= cells->count ? cells->texts[place - 1] : NULL;
}

static int refuse_cell(const struct reader *reader, enum column column, const char *text) {
    return source_damaged(
        reader->source, reader->offset,
        "line %" PRIu64 " has \"%.40s\" under \"%s\", which takes a number%s", reader->line_number,
        text, titles[column],
        strstr(titles[column], "ime") && column != COLUMN_SHARE ? " with ns, us, ms or s" : "");
}

static int add_item(struct reader *reader, const struct cells *cells, struct span label) {
    uint64_t values[COLUMN_SIZE] = {0};
    double share = 0;
    for (enum column column = COLUMN_SELF; column < COLUMN_SIZE; column++) {
        const char *text = cell_of(reader, cells, column);
        if (text && !(column == COLUMN_SHARE ? parse_share(text, &share)
                      : column == COLUMN_COUNT || column == COLUMN_HITS
                          ? parse_count(text, "", &values[column])
                          : parse_time(text, &values[column])))
            return refuse_cell(reader, column, text);
    }
    int64_t index = sums_item(reader->source->draft, label);
    if (index < 0)
        return (int)index;
    struct item *item = &reader->source->draft->run.items.items[index];
    item->self_ns += values[COLUMN_SELF];
    item->time_ns += values[reader->layout.places[COLUMN_TIME] ? COLUMN_TIME : COLUMN_SELF];
    item->count += values[COLUMN_COUNT];
    item->cache_hits += values[COLUMN_HITS];
    item->blocked_ns += values[COLUMN_BLOCKED];
    item->load_ns += values[COLUMN_LOAD];
    item->hashing_ns += values[COLUMN_HASHING];
    reader->self_sum_ns += values[COLUMN_SELF];
    if (share > reader->top_share) {
        reader->top_share = share;
        reader->top_self_ns = values[COLUMN_SELF];
    }
    return 0;
}

static int add_size(struct reader *reader, const char *text, struct span label) {
    struct draft *draft = reader->source->draft;
    struct cost cost = {COST_ARTIFACT_SIZE, draft_string(draft, label), .count = 1};
    if (!parse_count(text, "bytes", &cost.amount))
        return refuse_cell(reader, COLUMN_SIZE, text);
    return sums_add_cost(draft, cost) < 0 ? -ENOMEM : 0;
}

/* Borders, marks for rows left out and prose have no number where a row has its first. */
static int read_row(struct reader *reader, const struct cells *cells, bool is_last) {
    bool is_size = !reader->layout.places[COLUMN_SELF];
    const char *label = cell_of(reader, cells, COLUMN_LABEL);
    const char *first = cell_of(reader, cells, is_size ? COLUMN_SIZE : COLUMN_SELF);
    if (!label || !first || !isdigit((unsigned char)*first) ||
        (reader->layout.has_bare_margin && has_letters(cells->texts[0])))
        return 0;
    /* Without the bar after it, the last cell may be a part of itself. */
    if (is_last && cells->count <= reader->layout.cell_count &&
        reader->layout.places[COLUMN_LABEL] > 1)
        return source_cut_off(reader->source, reader->offset);
    if (cells->count < reader->layout.cell_count)
        return source_damaged(reader->source, reader->offset,
                              "line %" PRIu64
                              " has fewer cells than its table's heading; was it wrapped?",
                              reader->line_number);
    struct span name = span_of_text(label);
    while (name.size > 0 && strchr(". ", label[name.size - 1]))
        name.size--;
    return is_size ? add_size(reader, first, name) : add_item(reader, cells, name);
}

/* Returns 1 at the heading of a second table of times. */
static int read_line(struct reader *reader, char *line, bool is_last) {
    struct cells cells = split(line);
    char *total = strstr(cells.texts[0], "Total cpu time:");
    if (total && reader->has_table && !reader->total_ns) {
        reader->layout = (struct layout){0};
        total += strlen("Total cpu time:");
        total += strspn(total, " ");
        total[strcspn(total, "s") + (strchr(total, 's') != NULL)] = '\0';
        if (parse_time(total, &reader->total_ns))
            return 0;
        return is_last
                   ? source_cut_off(reader->source, reader->offset)
                   : source_damaged(reader->source, reader->offset,
                                    "line %" PRIu64 " has the total \"%.40s\", which is no time",
                                    reader->line_number, total);
    }
    if (!read_heading(&cells, &reader->layout))
        return read_row(reader, &cells, is_last);
    if (reader->layout.places[COLUMN_OF_DIFF])
        return source_damaged(reader->source, reader->offset,
                              "line %" PRIu64 " starts a table of `summarize diff`; import the two "
                              "profiles, and use `kiln trace diff`",
                              reader->line_number);
    return reader->layout.places[COLUMN_SELF] && MOVE_LEAVING(reader->has_table, true);
}

static int keep_for_later(struct source *source, struct span heading) {
    struct buffer *later = source->all->later_tables;
    int r = buffer_sink(later, heading);
    for (struct span bytes; r == 0 && (bytes = input_peek(source->input, 1)).size > 0;
         input_skip(source->input, bytes.size))
        r = later->size > MAX_LATER_BYTES
                ? error_set(source->draft->err, -EFBIG, "more than 16 MiB follow the first table")
                : buffer_sink(later, bytes);
    return r ?: buffer_sink(later, span_of_text("\n"));
}

static int add_total(const struct reader *reader) {
    double estimate =
        reader->top_share > 0 ? (double)reader->top_self_ns * 100 / reader->top_share : 0;
    struct cost total = {COST_THREAD_TIME, .amount = reader->total_ns};
    if (!total.amount)
        total.amount = estimate > (double)reader->self_sum_ns && estimate < 1e18
                           ? (uint64_t)estimate
                           : reader->self_sum_ns;
    return sums_add_cost(reader->source->draft, total) < 0 ? -ENOMEM : 0;
}

static int read_text(struct source *source) {
    struct reader reader = {.source = source};
    AUTO(buffer) struct buffer copy = {0};
    source->draft->sums.has_only_items = true;
    int r = 0;
    while (r == 0) {
        reader.offset = source->input->offset;
        reader.line_number++;
        struct span line = input_line(source->input, MAX_LINE_BYTES);
        if (line.size == 0)
            break;
        copy.size = 0;
        r = buffer_sink(&copy, line) ?: buffer_sink(&copy, (struct span){"", 1})
                ?: read_line(&reader, (char *)copy.data, copy.data[line.size - 1] != '\n');
        if (r > 0)
            return keep_for_later(source, line) ?: add_total(&reader);
    }
    return r ?: add_total(&reader);
}

static bool recognizes(struct span head) {
    AUTO(memory)
    char *text = memchr(head.data, '\0', head.size) ? NULL : strndup(head.data, head.size);
    struct layout layout;
    for (char *rest = text && strcasestr(text, "Self") ? text : NULL, *line;
         (line = strsep(&rest, "\n"));) {
        struct cells cells = split(line);
        if (read_heading(&cells, &layout) && layout.places[COLUMN_SELF])
            return true;
    }
    return false;
}

const struct format summary_table_format = {"summary-table", CONTENT_TABLE, recognizes, read_text};
