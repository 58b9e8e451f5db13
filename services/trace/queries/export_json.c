/* Chrome's trace events and speedscope's format. They are written as text, since a tree of
 * jansson's would not fit in memory. */
#include <inttypes.h>
#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/version.h"
#include "services/trace/queries/export.h"

static void put(struct buffer *out, const char *text) {
    buffer_append(out, text, strlen(text));
}

static void put_number(struct buffer *out, uint64_t number, int min_digits) {
    char digits[20];
    char *start = digits + sizeof(digits);
    for (; number > 0 || min_digits > 0; number /= 10, min_digits--)
        *--start = (char)('0' + number % 10);
    buffer_append(out, start, (size_t)(digits + sizeof(digits) - start));
}

/* A run's strings are valid UTF-8. */
static void put_string(struct buffer *out, const char *text) {
    put(out, "\"");
    while (*text) {
        size_t plain = 0;
        while ((unsigned char)text[plain] >= ' ' && text[plain] != '"' && text[plain] != '\\')
            plain++;
        buffer_append(out, text, plain);
        if (*(text += plain))
            buffer_printf(out, "\\u%04x", *text++);
    }
    put(out, "\"");
}

/* --- Chrome. */

struct writer {
    struct exporter *exporter;
    const char *separator;
    char place[64]; /* the members that name the thread */
};

static struct buffer *next_item(struct writer *writer) {
    put(&writer->exporter->text, MOVE_LEAVING(writer->separator, ",\n"));
    return &writer->exporter->text;
}

static void put_chrome_event(void *context, enum event_kind kind, uint32_t function,
                             uint64_t time_ns) {
    struct writer *writer = context;
    struct buffer *out = next_item(writer);
    put(out, kind == EVENT_ENTER ? "{\"ph\":\"B\"," : "{\"ph\":\"E\",");
    put(out, writer->place);
    put(out, ",\"ts\":");
    put_number(out, time_ns / 1000, 1);
    put(out, ".");
    put_number(out, time_ns % 1000, 3);
    if (kind == EVENT_ENTER) {
        put(out, ",\"name\":");
        put_string(out, run_symbol(writer->exporter->view->run, function));
    }
    put(out, "}");
}

static void put_chrome_name(struct writer *writer, const char *kind, uint64_t name) {
    if (!name)
        return;
    struct buffer *out = next_item(writer);
    buffer_printf(out, "{\"ph\":\"M\",%s,\"name\":\"%s\",\"args\":{\"name\":", writer->place, kind);
    put_string(out, run_text(writer->exporter->view->run, name));
    put(out, "}}");
}

/* Two logs may have threads of the same ids, whose calls would then be mixed. */
static int choose_process(struct id_map *seen, const struct thread *thread, uint64_t *ret) {
    uint32_t *copies = id_map_at(seen, thread->process_id << 32 ^ thread->id);
    if (!copies)
        return -ENOMEM;
    *copies = *copies == ID_NONE ? 0 : *copies + 1;
    *ret = thread->process_id + ((uint64_t)*copies << 22);
    return 0;
}

int export_chrome(struct exporter *exporter) {
    const struct view *view = exporter->view;
    if (view->event && view->event != view->summary->sampled_events[0])
        return error_set(exporter->err, -EINVAL, "only the samples of %s are kept in time",
                         view->summary->sampled_events[0]->name);
    struct writer writer = {exporter, "\n", ""};
    AUTO(id_map) struct id_map seen = {0};
    put(&exporter->text, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
    VECTOR_EACH (thread, &view->run->threads) {
        uint64_t process_id;
        if (choose_process(&seen, thread, &process_id) < 0)
            return -ENOMEM;
        snprintf(writer.place, sizeof(writer.place), "\"pid\":%" PRIu64 ",\"tid\":%" PRIu64,
                 process_id, thread->id);
        put_chrome_name(&writer, "process_name", thread->process_name);
        put_chrome_name(&writer, "thread_name", thread->name);
        int r = exporter_visit_calls(exporter, thread, put_chrome_event, &writer);
        if (r < 0)
            return r;
    }
    put(&exporter->text, "\n]}\n");
    return exporter_flush(exporter, true);
}

/* --- speedscope. */

static int put_frames(struct exporter *exporter) {
    const struct run *run = exporter->view->run;
    struct writer writer = {exporter, "\n", ""};
    int r = 0;
    for (size_t i = 0; i < run->functions.count && r == 0; i++) {
        const struct function *function = &run->functions.items[i];
        struct buffer *out = next_item(&writer);
        put(out, "{\"name\":");
        put_string(out, run_text(run, function->symbol));
        if (function->file) {
            put(out, ",\"file\":");
            put_string(out, run_text(run, function->file));
            buffer_printf(out, ",\"line\":%" PRIu64, function->line);
        }
        put(out, "}");
        r = exporter_flush(exporter, false);
    }
    return r;
}

static void start_profile(struct buffer *out, const char *type, const char *name, uint64_t end_ns) {
    buffer_printf(out,
                  "{\"type\":\"%s\",\"unit\":\"nanoseconds\",\"startValue\":0,\"endValue\":%" PRIu64
                  ",\"name\":",
                  type, end_ns);
    put_string(out, name);
}

static void put_speedscope_event(void *writer, enum event_kind kind, uint32_t function,
                                 uint64_t time_ns) {
    struct buffer *out = next_item(writer);
    put(out, kind == EVENT_ENTER ? "{\"type\":\"O\",\"frame\":" : "{\"type\":\"C\",\"frame\":");
    put_number(out, function, 1);
    put(out, ",\"at\":");
    put_number(out, time_ns, 1);
    put(out, "}");
}

static int put_threads(struct exporter *exporter) {
    const struct run *run = exporter->view->run;
    struct writer profiles = {exporter, "\n", ""};
    int r = 0;
    for (size_t i = 0; i < run->threads.count && r == 0; i++) {
        const struct thread *thread = &run->threads.items[i];
        AUTO(buffer) struct buffer name = {0};
        buffer_printf(&name, "%s %" PRIu64, thread->name ? run_text(run, thread->name) : "thread",
                      thread->id);
        start_profile(next_item(&profiles), "evented", name.failed ? "" : (const char *)name.data,
                      exporter->view->summary->duration_ns);
        put(&exporter->text, ",\"events\":[");
        r = exporter_visit_calls(exporter, thread, put_speedscope_event,
                                 &(struct writer){exporter, "\n", ""});
        put(&exporter->text, "]}");
    }
    return r;
}

static int put_stack(void *writer, const uint32_t *functions, size_t depth, uint64_t count,
                     uint64_t weight) {
    struct buffer *out = next_item(writer);
    for (size_t i = 0; i < depth; i++) {
        put(out, i ? "," : "[");
        put_number(out, functions[i], 1);
    }
    put(out, "]");
    return 0;
}

static int put_weight(void *context, const uint32_t *functions, size_t depth, uint64_t count,
                      uint64_t weight) {
    struct writer *writer = context;
    put_number(next_item(writer), view_ns(writer->exporter->view, weight), 1);
    return 0;
}

static int put_samples(struct exporter *exporter) {
    const struct view *view = exporter->view;
    start_profile(&exporter->text, "sampled", view->event->name,
                  view_ns(view, view->event->weight));
    put(&exporter->text, ",\"samples\":[");
    int r = exporter_visit_stacks(exporter, put_stack, &(struct writer){exporter, "\n", ""});
    put(&exporter->text, "],\"weights\":[");
    r = r ?: exporter_visit_stacks(exporter, put_weight, &(struct writer){exporter, "\n", ""});
    put(&exporter->text, "]}");
    return r;
}

int export_speedscope(struct exporter *exporter) {
    buffer_printf(&exporter->text,
                  "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
                  "\"exporter\":\"kiln " KILN_VERSION "\",\"name\":\"%s\",\"shared\":{\"frames\":[",
                  exporter->view->summary->id);
    int r = put_frames(exporter);
    put(&exporter->text, "]},\"profiles\":[");
    r = r ?: exporter->view->event ? put_samples(exporter) : put_threads(exporter);
    put(&exporter->text, "]}\n");
    return r ?: exporter_flush(exporter, true);
}
