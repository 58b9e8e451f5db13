#include "services/heap/probe/process_events.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

enum {
    PAGE_BYTES = 4096,
    BAND_BYTES = 64 * PAGE_BYTES,
    MAX_MAPS_BYTES = 64 << 20,
};

int process_events_open(struct process_events *events, struct error *err) {
    struct perf_event_attr wanted = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(wanted),
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .exclude_kernel = true,
        .mmap = true,
        .comm = true,
        .task = true,
        .watermark = true,
        .sample_id_all = true,
        .comm_exec = true,
        .use_clockid = true,
        .wakeup_watermark = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
        AUTO(fd)
        int fd = (int)syscall(SYS_perf_event_open, &wanted, -1L, cpu, -1L, PERF_FLAG_FD_CLOEXEC);
        if (fd < 0 && errno == ENODEV)
            continue;
        if (!vector_reserve(&events->bands, 1))
            return -ENOMEM;
        void *page =
            fd < 0 ? MAP_FAILED
                   : mmap(NULL, PAGE_BYTES + BAND_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (page == MAP_FAILED)
            return error_wrap(
                err, negative_errno(),
                "open a perf event to follow processes, which takes root or CAP_PERFMON");
        events->bands.items[events->bands.count++] = (struct side_band){MOVE_FD(fd), page};
    }
    return 0;
}

void process_events_cleanup(struct process_events *events) {
    VECTOR_EACH (band, &events->bands) {
        munmap(band->page, PAGE_BYTES + BAND_BYTES);
        close(band->fd);
    }
    VECTOR_EACH (event, &events->queue)
        free(event->path);
    vector_cleanup(&events->bands);
    vector_cleanup(&events->queue);
}

static void add_record(struct process_events *events, const struct perf_event_header *header,
                       struct span body) {
    struct cursor in = cursor_over(body), tail = cursor_at(body, body.size - sizeof(uint64_t));
    struct process_event event = {.time_ns = (int64_t)cursor_fixed(&tail, 8),
                                  .process_id = (uint32_t)cursor_fixed(&in, 4)};
    uint32_t second = (uint32_t)cursor_fixed(&in, 4);
    if (header->type == PERF_RECORD_LOST) {
        events->lost_count += cursor_fixed(&in, 8);
        return;
    }
    if (header->type == PERF_RECORD_FORK && second != event.process_id) {
        event.kind = PROCESS_EVENT_FORK;
        event.parent_id = second;
    } else if (header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC)) {
        event.kind = PROCESS_EVENT_EXEC;
    } else if (header->type == PERF_RECORD_MMAP) {
        event.kind = PROCESS_EVENT_MAP;
        event.start = cursor_fixed(&in, 8);
        event.end = event.start + cursor_fixed(&in, 8);
        event.offset = cursor_fixed(&in, 8);
        event.path = strdup(cursor_text(&in));
    } else {
        return;
    }
    if ((event.kind == PROCESS_EVENT_MAP && !event.path) ||
        vector_push(&events->queue, event) < 0) {
        free(event.path);
        events->lost_count++;
    }
}

static void copy_out(const struct side_band *band, uint64_t position, void *to, size_t size) {
    const char *data = (const char *)band->page + PAGE_BYTES;
    size_t start = position % BAND_BYTES,
           first = size < BAND_BYTES - start ? size : BAND_BYTES - start;
    memcpy(mempcpy(to, data + start, first), data, size - first);
}

static int compare_times(const void *left, const void *right) {
    const struct process_event *a = left, *b = right;
    return COMPARE(b->time_ns, a->time_ns) ?: COMPARE(b->kind, a->kind);
}

static void read_bands(struct process_events *events) {
    size_t count = events->queue.count;
    events->read_ns = clock_monotonic_ns();
    VECTOR_EACH (band, &events->bands) {
        uint64_t head = __atomic_load_n(&band->page->data_head, __ATOMIC_ACQUIRE);
        for (uint64_t tail = band->page->data_tail; tail < head;) {
            struct perf_event_header header;
            char body[UINT16_MAX];
            copy_out(band, tail, &header, sizeof(header));
            copy_out(band, tail + sizeof(header), body, header.size - sizeof(header));
            add_record(events, &header, (struct span){body, header.size - sizeof(header)});
            tail += header.size;
        }
        __atomic_store_n(&band->page->data_tail, head, __ATOMIC_RELEASE);
    }
    if (events->queue.count > count)
        vector_sort(&events->queue, compare_times);
}

void process_events_visit(struct process_events *events, int64_t until_ns,
                          process_event_visitor *visit, void *context) {
    if (until_ns >= events->read_ns)
        read_bands(events);
    while (events->queue.count > 0 && vector_last(&events->queue)->time_ns <= until_ns) {
        struct process_event event = events->queue.items[--events->queue.count];
        visit(context, &event);
        free(event.path);
    }
}

int process_events_visit_mappings(uint32_t process_id, process_event_visitor *visit,
                                  void *context) {
    char path[32];
    AUTO(buffer) struct buffer text = {0};
    snprintf(path, sizeof(path), "/proc/%" PRIu32 "/maps", process_id);
    int r = file_read(AT_FDCWD, path, MAX_MAPS_BYTES, &text);
    if (r < 0)
        return r;
    r = buffer_sink(&text, (struct span){"", 1});
    if (r < 0)
        return r;
    /* Each line is "START-END MODES OFFSET DEVICE INODE PATH". */
    for (char *rest = (char *)text.data; rest && *rest;) {
        char *line = strsep(&rest, "\n");
        struct process_event mapping = {PROCESS_EVENT_MAP, clock_monotonic_ns(),
                                        .process_id = process_id};
        mapping.start = strtoull(line, &line, 16);
        mapping.end = strtoull(line + 1, &line, 16);
        bool is_code = line[3] == 'x';
        mapping.offset = strtoull(line + 5, &line, 16);
        mapping.path = line + strcspn(line, "/[");
        if (text_ends_with(mapping.path, " (deleted)"))
            *strrchr(mapping.path, ' ') = '\0';
        if (is_code)
            visit(context, &mapping);
    }
    return 0;
}
