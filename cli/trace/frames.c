#include "cli/trace/frames.h"

#include "libs/base/file.h"

enum {
    /* Larger answers take fresh pages from the kernel, and leave the processor's cache. */
    ADDRESSES_OF_CALL = 1 << 13,
    WRITE_BYTES = 1 << 18,
    BUCKETS = 1 << 14,
    NUMBERS_OF_FRAME = 4,
    PREFETCH_DISTANCE = 4,
    CACHE_LINE_BYTES = 64,
};

/* An address's part of an answer. */
struct place {
    const uint32_t *numbers;
    uint32_t frame_count;
    uint32_t first_string;
};

struct printer {
    uint64_t *addresses; /* in the order in which they are asked for */
    uint32_t *origins;   /* where each of those stands in the question */
    struct place *places;
    VECTOR(TRACE(SymbolizeResponse) *) responses;
    VECTOR(struct span) strings; /* of all the answers */
};

static void printer_cleanup(struct printer *printer) {
    free(printer->addresses);
    free(printer->origins);
    free(printer->places);
    VECTOR_EACH (response, &printer->responses)
        rpc_message_cleanup(response);
    vector_cleanup(&printer->responses);
    vector_cleanup(&printer->strings);
}

static int ask(struct rpc_client *client, TRACE(SymbolizeRequest) question, size_t done,
               TRACE(SymbolizeResponse) **ret, size_t *ret_count, struct error *err) {
    size_t left = question.n_addresses - done;
    question.addresses += done;
    question.n_addresses = left < ADDRESSES_OF_CALL ? left : ADDRESSES_OF_CALL;
    int r = kiln_trace_v1_symbol_service_symbolize(client, &question, ret, err);
    if (r < 0)
        return r;
    *ret_count = !question.as_table ? (*ret)->n_locations
                 : (*ret)->table    ? (*ret)->table->n_frame_counts
                                    : 0;
    return *ret_count > 0 && *ret_count <= left
               ? 0
               : error_set(err, -EBADMSG, "the answer does not fit the addresses");
}

int frames_print_json(struct rpc_client *client, TRACE(SymbolizeRequest) question,
                      struct json_pages *pages, struct error *err) {
    for (size_t done = 0, count = 0; done < question.n_addresses; done += count) {
        AUTO(rpc_message) TRACE(SymbolizeResponse) *response = NULL;
        int r = ask(client, question, done, &response, &count, err);
        if (r < 0)
            return r;
        r = json_pages_add(pages, &response->base);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Neighbours share their names and their part of the index, so a rough order is several times
 * faster to answer than none. */
static void gather_neighbours(struct printer *printer, const uint64_t *addresses, size_t count) {
    uint64_t low = UINT64_MAX, high = 0;
    for (size_t i = 0; i < count; i++) {
        low = addresses[i] < low ? addresses[i] : low;
        high = addresses[i] > high ? addresses[i] : high;
    }
    int shift = 0;
    while ((high - low) >> shift >= BUCKETS)
        shift++;
    uint32_t starts[BUCKETS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[((addresses[i] - low) >> shift) + 1]++;
    for (size_t i = 1; i < BUCKETS; i++)
        starts[i] += starts[i - 1];
    for (uint32_t i = 0; i < count; i++) {
        uint32_t at = starts[(addresses[i] - low) >> shift]++;
        printer->addresses[at] = addresses[i];
        printer->origins[at] = i;
    }
}

static int add_table(struct printer *printer, const TRACE(LocationTable) *table, size_t done,
                     struct error *err) {
    uint64_t used = 0;
    for (size_t i = 0; i < table->n_frame_counts && used <= table->n_frames; i++) {
        printer->places[printer->origins[done + i]] = (struct place){
            table->frames + used, table->frame_counts[i], (uint32_t)printer->strings.count};
        used += (uint64_t)table->frame_counts[i] * NUMBERS_OF_FRAME;
    }
    bool ok = used == table->n_frames;
    for (size_t i = 0; i < used && ok; i += NUMBERS_OF_FRAME)
        ok = table->frames[i] < table->n_strings && table->frames[i + 1] < table->n_strings;
    int r = ok ? 0 : error_set(err, -EBADMSG, "the answer's table is damaged");
    for (size_t i = 0; i < table->n_strings && r == 0; i++)
        r = vector_push(&printer->strings,
                        span_of_text(*table->strings[i] ? table->strings[i] : "??"));
    return r;
}

static char *put_text(char *out, struct span text, char after) {
    out = mempcpy(out, text.data, text.size);
    *out = after;
    return out + 1;
}

static char *put_number(char *out, uint32_t number, char after) {
    char *end = out + 1;
    for (uint32_t rest = number; rest >= 10; rest /= 10)
        end++;
    for (char *digit = end; digit > out; number /= 10)
        *--digit = (char)('0' + number % 10);
    *end = after;
    return end + 1;
}

/* printf would take most of the time. */
static void put_place(struct buffer *text, const struct place *place, const struct span *strings) {
    for (size_t i = 0; i < place->frame_count; i++) {
        const uint32_t *numbers = place->numbers + i * NUMBERS_OF_FRAME;
        struct span function = strings[place->first_string + numbers[0]];
        struct span file = strings[place->first_string + numbers[1]];
        char *start = buffer_reserve(text, function.size + file.size + 32);
        if (!start)
            return;
        char *out = put_text(put_text(start, function, '\n'), file, ':');
        text->size +=
            (size_t)(put_number(put_number(out, numbers[2], ':'), numbers[3], '\n') - start);
    }
    buffer_append(text, "\n", 1);
}

/* Each step needs what the one before has brought in. */
static void prefetch(const struct place *places, const struct span *strings) {
    const struct place *far = &places[3 * PREFETCH_DISTANCE];
    const struct place *middle = &places[2 * PREFETCH_DISTANCE];
    const struct place *near = &places[PREFETCH_DISTANCE];
    for (size_t i = 0; i < far->frame_count; i++)
        __builtin_prefetch(&far->numbers[i * NUMBERS_OF_FRAME]);
    for (size_t i = 0; i < middle->frame_count; i++)
        __builtin_prefetch(&strings[middle->first_string + middle->numbers[i * NUMBERS_OF_FRAME]]);
    for (size_t i = 0; i < near->frame_count; i++) {
        struct span name = strings[near->first_string + near->numbers[i * NUMBERS_OF_FRAME]];
        for (size_t at = 0; at < name.size; at += CACHE_LINE_BYTES)
            __builtin_prefetch((const char *)name.data + at);
    }
}

static int print_places(const struct printer *printer, size_t count, struct error *err) {
    AUTO(buffer) struct buffer text = {0};
    int r = 0;
    for (size_t i = 0; i < count && r == 0; i++) {
        if (i + 3 * PREFETCH_DISTANCE < count)
            prefetch(&printer->places[i], printer->strings.items);
        put_place(&text, &printer->places[i], printer->strings.items);
        if (text.size < WRITE_BYTES && i + 1 < count)
            continue;
        r = text.failed ? -ENOMEM : fd_write_all(STDOUT_FILENO, buffer_span(&text));
        text.size = 0;
    }
    return r < 0 ? error_wrap(err, r, "write to standard output") : 0;
}

int frames_print(struct rpc_client *client, TRACE(SymbolizeRequest) question, struct error *err) {
    size_t total = question.n_addresses;
    AUTO(printer)
    struct printer printer = {calloc(total + 1, sizeof(uint64_t)),
                              calloc(total + 1, sizeof(uint32_t)),
                              .places = calloc(total + 1, sizeof(struct place))};
    if (!printer.addresses || !printer.origins || !printer.places)
        return -ENOMEM;
    gather_neighbours(&printer, question.addresses, total);
    question.addresses = printer.addresses;
    question.as_table = true;
    for (size_t done = 0, count = 0; done < total; done += count) {
        if (vector_push(&printer.responses, NULL) < 0)
            return -ENOMEM;
        TRACE(SymbolizeResponse) **response = vector_last(&printer.responses);
        int r = ask(client, question, done, response, &count, err);
        if (r < 0)
            return r;
        r = add_table(&printer, (*response)->table, done, err);
        if (r < 0)
            return r;
    }
    return print_places(&printer, total, err);
}
