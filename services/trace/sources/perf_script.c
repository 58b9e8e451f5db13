/* The text of `perf script`. A sample is a line
 *
 *     COMMAND [PID/]TID [[CPU]] SECONDS: [PERIOD] EVENT: [ADDRESS SYMBOL (BINARY)]
 *
 * and, with call graphs, an indented line ADDRESS SYMBOL[+OFFSET] (BINARY) for each frame. */
#include <ctype.h>
#include <inttypes.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "libs/base/text_file.h"
#include "services/trace/sources/source.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define BLANKS " \t"
/* What the flags --show-*-events add. */
#define OTHER_RECORD "PERF_RECORD_"

enum {
    MAX_LINE_BYTES = 1 << 20,
    MAX_FRAMES = 4096,
};

struct heading {
    struct span command;
    uint64_t process_id;
    uint64_t thread_id;
    uint64_t time_ns;
    uint64_t period;
    struct span event;
    char *rest;
};

struct reader {
    struct source *source;
    struct buffer line;
    struct id_map binaries; /* by the id of their path */
    bool has_sample;
    struct sample sample;
    bool has_own_frame;   /* from the heading, which a call graph replaces */
    bool is_last_inlined; /* the next frame replaces it if that has the same address */
    uint64_t last_address;
    size_t frame_count;
    uint32_t frames[MAX_FRAMES];
};

static void reader_cleanup(struct reader *reader) {
    buffer_cleanup(&reader->line);
    id_map_cleanup(&reader->binaries);
}

/* Takes the last word before `*end`. */
static char *word_before(char *line, char **end) {
    while (*end > line && strchr(BLANKS, (*end)[-1]))
        --*end;
    while (*end > line && !strchr(BLANKS, (*end)[-1]))
        --*end;
    return *end;
}

static bool parse_ids(char *line, char *time, struct heading *ret) {
    char *word = word_before(line, &time);
    if (*word == '[')
        word = word_before(line, &time);
    char *end;
    ret->process_id = ret->thread_id = (uint32_t)strtoll(word, &end, 10);
    if (*end == '/')
        ret->thread_id = (uint32_t)strtoll(end + 1, &end, 10);
    while (time > line && strchr(BLANKS, time[-1]))
        time--;
    ret->command = (struct span){line, (size_t)(time - line)};
    return end > word && *end && strchr(BLANKS, *end);
}

/* A command may have spaces, so all is found from the time. */
static bool parse_heading(char *line, struct heading *ret) {
    for (char *word = line; *(word += strcspn(word, BLANKS));) {
        word += strspn(word, BLANKS);
        char *point = word + strspn(word, DIGITS);
        size_t decimals = point > word && *point == '.' ? strspn(point + 1, DIGITS) : 0;
        if (decimals == 0 || point[1 + decimals] != ':' || !parse_ids(line, word, ret))
            continue;
        ret->time_ns = strtoull(word, NULL, 10);
        for (size_t i = 0; i < 9; i++)
            ret->time_ns = ret->time_ns * 10 + (uint64_t)(i < decimals ? point[1 + i] - '0' : 0);
        char *at = point + 2 + decimals;
        at += strspn(at, BLANKS);
        char *after = at + strspn(at, DIGITS);
        bool has_period = after > at && strchr(BLANKS, *after);
        ret->period = has_period ? strtoull(at, NULL, 10) : 1;
        at = has_period ? after + strspn(after, BLANKS) : at;
        size_t length = strcspn(at, BLANKS);
        bool has_event = length > 0 && at[length - 1] == ':' && !text_after(at, OTHER_RECORD);
        ret->event = has_event ? (struct span){at, length - 1} : span_of_text("samples");
        ret->rest = has_event ? at + length + strspn(at + length, BLANKS) : at;
        return true;
    }
    return false;
}

static int64_t find_binary(struct reader *reader, const char *path) {
    struct draft *draft = reader->source->draft;
    if (!*path || strcmp(path, "[unknown]") == 0)
        return ID_NONE;
    uint32_t key = draft_string(draft, span_of_text(path));
    int64_t binary = id_map_find(&reader->binaries, key);
    if (binary == ID_NONE &&
        (binary = draft_add_binary(draft, &(struct found_binary){.name = path})) >= 0)
        return id_map_set(&reader->binaries, key, (uint32_t)binary) ?: binary;
    return binary;
}

/* Cuts " (BINARY)" off, and returns what it held. Both may have parentheses of their own. */
static const char *take_binary(char *text) {
    size_t length = strlen(text);
    size_t depth = 0;
    for (size_t i = length; length > 0 && text[length - 1] == ')' && i-- > 0;) {
        depth += text[i] == ')';
        if (text[i] != '(' || --depth > 0)
            continue;
        if (i > 0 && text[i - 1] != ' ')
            break;
        text[i] = text[length - 1] = '\0';
        return text + i + 1;
    }
    return "";
}

/* Returns 1, or 0 if it is no frame. */
static int add_frame(struct reader *reader, char *text) {
    struct draft *draft = reader->source->draft;
    char *symbol = text + strspn(text, HEX_DIGITS);
    if (symbol == text || !strchr(BLANKS, *symbol))
        return 0;
    uint64_t address = strtoull(text, NULL, 16);
    const char *path = take_binary(symbol += strspn(symbol, BLANKS));
    char *offset = strrchr(text_trim(symbol), '+');
    if (offset && text_after(offset, "+0x") && !offset[3 + strspn(offset + 3, HEX_DIGITS)])
        *offset = '\0';
    bool is_inlined = strcmp(path, "inlined") == 0;
    int64_t binary = find_binary(reader, is_inlined ? "" : path);
    int64_t function = binary < 0 ? binary
                       : *symbol && strcmp(symbol, "[unknown]") != 0
                           ? draft_function_named(draft, (uint32_t)binary, span_of_text(symbol))
                           : draft_function_unknown(draft, (uint32_t)binary);
    if (function < 0)
        return (int)function;
    if (MOVE_LEAVING(reader->has_own_frame, false) ||
        (reader->is_last_inlined && address == reader->last_address))
        reader->frame_count--;
    if (reader->frame_count < MAX_FRAMES)
        reader->frames[reader->frame_count++] = (uint32_t)function;
    reader->is_last_inlined = is_inlined;
    reader->last_address = address;
    return 1;
}

static int end_sample(struct reader *reader) {
    struct draft *draft = reader->source->draft;
    size_t count = MOVE_LEAVING(reader->frame_count, 0);
    reader->has_own_frame = reader->is_last_inlined = false;
    if (!MOVE_LEAVING(reader->has_sample, false))
        return 0;
    int64_t unknown = count ? 0 : draft_function_unknown(draft, ID_NONE);
    reader->frames[0] = count ? reader->frames[0] : (uint32_t)unknown;
    return unknown < 0 ? (int)unknown
                       : samples_add(draft, reader->sample, reader->frames, count ?: 1);
}

static int begin_sample(struct reader *reader, const struct heading *heading) {
    struct draft *draft = reader->source->draft;
    int r = end_sample(reader);
    if (r < 0 || text_after(heading->rest, OTHER_RECORD))
        return r;
    int64_t thread = draft_thread(draft, heading->process_id, heading->thread_id, NS_PER_SECOND);
    int64_t event = thread < 0 ? thread : samples_event(draft, heading->event, 0);
    if (event < 0)
        return (int)event;
    draft->run.threads.items[thread].name = draft_string(draft, heading->command);
    reader->sample = (struct sample){heading->time_ns, heading->period, (uint32_t)thread,
                                     .event = (uint32_t)event};
    reader->has_sample = true;
    reader->has_own_frame = (r = add_frame(reader, heading->rest)) > 0;
    return r < 0 ? r : 0;
}

/* Returns 1 if it is no line of `perf script`. */
static int read_line(struct reader *reader, char *line) {
    bool is_indented = *line == ' ' || *line == '\t';
    bool has_tab = *line == '\t';
    line = text_trim(line);
    struct heading heading;
    if (!*line || (!is_indented && (*line == '#' || text_after(line, OTHER_RECORD))))
        return 0;
    if (!has_tab && parse_heading(line, &heading))
        return begin_sample(reader, &heading);
    int r = reader->has_sample ? add_frame(reader, line) : 0;
    /* With -F +srcline, the mark is on the frame's second line. */
    if (r == 0 && reader->frame_count > 0 && strcmp(take_binary(line), "inlined") == 0)
        reader->is_last_inlined = true;
    /* Other indented lines hold source lines, registers and the like. */
    return r < 0 ? r : r == 0 && !is_indented;
}

static int read_text(struct source *source) {
    AUTO(reader) struct reader reader = {.source = source};
    int r = 0;
    for (uint64_t number = 1; r == 0; number++) {
        uint64_t offset = source->input->offset;
        struct span line = input_line(source->input, MAX_LINE_BYTES);
        if (line.size == 0)
            break;
        char last = ((const char *)line.data)[line.size - 1];
        if (line.size == MAX_LINE_BYTES || memchr(line.data, '\0', line.size))
            return source_damaged(source, offset,
                                  "line %" PRIu64 " has a NUL, or is longer than 1 MiB", number);
        if (line.size > 2 && memchr(line.data, '\r', line.size - 2))
            return source_damaged(source, offset, "line %" PRIu64 " ends with CR alone", number);
        /* A whole line ends with its binary, or with the colon of a heading. */
        if (!isspace((unsigned char)last) && last != ')' && last != ':') {
            source_cut_off(source, offset);
            break;
        }
        reader.line.size = 0;
        buffer_append(&reader.line, line.data, line.size);
        buffer_append(&reader.line, "", 1);
        r = reader.line.failed ? -ENOMEM : read_line(&reader, (char *)reader.line.data);
        if (r > 0 && last != '\n')
            return source_cut_off(source, offset) ?: end_sample(&reader);
        if (r > 0)
            return source_damaged(source, offset,
                                  "line %" PRIu64 " is neither a sample nor a frame", number);
    }
    return r ?: end_sample(&reader);
}

static bool recognizes(struct span head) {
    AUTO(memory) char *text = strndup(head.data, head.size);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (*(line = text_trim(line)) && *line != '#' && !text_after(line, OTHER_RECORD))
            return !strchr(line, '"') && parse_heading(line, &(struct heading){0});
    return false;
}

const struct format perf_script_format = {"perf-script", CONTENT_SAMPLES, recognizes, read_text};
