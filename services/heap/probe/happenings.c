#include "services/heap/probe/happenings.h"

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

int happenings_open(struct happenings *happenings, struct error *err) {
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
        if (!vector_reserve(&happenings->bands, 1))
            return -ENOMEM;
        void *page =
            fd < 0 ? MAP_FAILED
                   : mmap(NULL, PAGE_BYTES + BAND_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (page == MAP_FAILED)
            return error_wrap(
                err, negative_errno(),
                "open a perf event to follow processes, which takes root or CAP_PERFMON");
        happenings->bands.items[happenings->bands.count++] = (struct side_band){MOVE_FD(fd), page};
    }
    return 0;
}

void happenings_cleanup(struct happenings *happenings) {
    VECTOR_EACH (band, &happenings->bands) {
        munmap(band->page, PAGE_BYTES + BAND_BYTES);
        close(band->fd);
    }
    VECTOR_EACH (happening, &happenings->queue)
        free(happening->path);
    vector_cleanup(&happenings->bands);
    vector_cleanup(&happenings->queue);
}

static void add_record(struct happenings *happenings, const struct perf_event_header *header,
                       struct span body) {
    struct cursor in = cursor_over(body), tail = cursor_at(body, body.size - sizeof(uint64_t));
    struct happening happening = {.time_ns = (int64_t)cursor_fixed(&tail, 8),
                                  .process_id = (uint32_t)cursor_fixed(&in, 4)};
    uint32_t second = (uint32_t)cursor_fixed(&in, 4);
    if (header->type == PERF_RECORD_LOST) {
        happenings->lost_count += cursor_fixed(&in, 8);
        return;
    }
    if (header->type == PERF_RECORD_FORK && second != happening.process_id) {
        happening.kind = HAPPENING_FORK;
        happening.parent_id = second;
    } else if (header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC)) {
        happening.kind = HAPPENING_EXEC;
    } else if (header->type == PERF_RECORD_MMAP) {
        happening.kind = HAPPENING_MAP;
        happening.start = cursor_fixed(&in, 8);
        happening.end = happening.start + cursor_fixed(&in, 8);
        happening.offset = cursor_fixed(&in, 8);
        happening.path = strdup(cursor_text(&in));
    } else {
        return;
    }
    if ((happening.kind == HAPPENING_MAP && !happening.path) ||
        vector_push(&happenings->queue, happening) < 0) {
        free(happening.path);
        happenings->lost_count++;
    }
}

static void copy_out(const struct side_band *band, uint64_t position, void *to, size_t size) {
    const char *data = (const char *)band->page + PAGE_BYTES;
    size_t start = position % BAND_BYTES,
           first = size < BAND_BYTES - start ? size : BAND_BYTES - start;
    memcpy(mempcpy(to, data + start, first), data, size - first);
}

static int compare_times(const void *left, const void *right) {
    const struct happening *a = left, *b = right;
    return COMPARE(b->time_ns, a->time_ns) ?: COMPARE(b->kind, a->kind);
}

static void read_bands(struct happenings *happenings) {
    size_t count = happenings->queue.count;
    happenings->read_ns = clock_monotonic_ns();
    VECTOR_EACH (band, &happenings->bands) {
        uint64_t head = __atomic_load_n(&band->page->data_head, __ATOMIC_ACQUIRE);
        for (uint64_t tail = band->page->data_tail; tail < head;) {
            struct perf_event_header header;
            char body[UINT16_MAX];
            copy_out(band, tail, &header, sizeof(header));
            copy_out(band, tail + sizeof(header), body, header.size - sizeof(header));
            add_record(happenings, &header, (struct span){body, header.size - sizeof(header)});
            tail += header.size;
        }
        __atomic_store_n(&band->page->data_tail, head, __ATOMIC_RELEASE);
    }
    if (happenings->queue.count > count)
        vector_sort(&happenings->queue, compare_times);
}

void happenings_visit(struct happenings *happenings, int64_t until_ns, happening_visitor *visit,
                      void *context) {
    if (until_ns >= happenings->read_ns)
        read_bands(happenings);
    while (happenings->queue.count > 0 && vector_last(&happenings->queue)->time_ns <= until_ns) {
        struct happening happening = happenings->queue.items[--happenings->queue.count];
        visit(context, &happening);
        free(happening.path);
    }
}

int happenings_visit_mappings(uint32_t process_id, happening_visitor *visit, void *context) {
    char path[32];
    AUTO(buffer) struct buffer text = {0};
    snprintf(path, sizeof(path), "/proc/%" PRIu32 "/maps", process_id);
    int r = file_read(AT_FDCWD, path, MAX_MAPS_BYTES, &text)
                ?: buffer_sink(&text, (struct span){"", 1});
    /* Each line is "START-END MODES OFFSET DEVICE INODE PATH". */
    for (char *rest = (char *)text.data, *line; r == 0 && (line = strsep(&rest, "\n")) && *line;) {
        struct happening mapping = {HAPPENING_MAP, clock_monotonic_ns(), .process_id = process_id};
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
    return r;
}
