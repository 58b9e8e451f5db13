#include "services/cache/tools/markers.h"

#include <fcntl.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/input_set.h"

static const struct {
    const char *word;
    enum marker marker;
} words[] = {
    {"__TIME__", MARKER_TIME},        {"__DATE__", MARKER_TIME},
    {"__TIMESTAMP__", MARKER_TIME},   {"?", MARKER_WILDCARD},
    {"=native", MARKER_PROCESSOR},    {"%:getenv", MARKER_ENVIRONMENT},
    {"-fplugin", MARKER_ENVIRONMENT}, {"-fpass-plugin", MARKER_ENVIRONMENT},
};

static bool precedes(const char *start, const char *position, const char *word) {
    size_t length = strlen(word);
    return (size_t)(position - start) >= length && memcmp(position - length, word, length) == 0;
}

/* `#pragma GCC dependency "file"` warns if that file is newer than this one. */
static bool has_dependency_pragma(struct span text) {
    static const char word[] = "dependency";
    const char *start = text.data;
    const char *end = start + text.size;
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), word, sizeof(word) - 1));
         at++) {
        const char *before = at;
        while (before > start && (before[-1] == ' ' || before[-1] == '\t'))
            before--;
        if (before < at && (precedes(start, before, "GCC") || precedes(start, before, "clang")))
            return true;
    }
    return false;
}

unsigned markers_in(struct span text) {
    if (text.size == 0)
        return 0;
    unsigned found = has_dependency_pragma(text) ? MARKER_DEPENDENCY : 0;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (span_contains(text, words[i].word))
            found |= words[i].marker;
    return found;
}

bool streams_have_any(const struct span *streams, const char *const *texts) {
    for (; *texts; texts++)
        if (span_contains(streams[0], *texts) || span_contains(streams[1], *texts))
            return true;
    return false;
}

/* LLVM's programs name the processor along with their version. */
unsigned markers_in_streams(const struct span *streams) {
    return streams_have_any(streams, (const char *[]){"Host CPU: ", NULL}) ? MARKER_PROCESSOR : 0;
}

unsigned markers_conditions(unsigned markers) {
    return (markers & MARKER_PROCESSOR ? 1U << CONDITION_PROCESSOR : 0) |
           (markers & MARKER_ENVIRONMENT ? 1U << CONDITION_ENVIRONMENT : 0);
}

unsigned markers_conditions_of_file(const char *path, unsigned markers) {
    return text_ends_with(path, ".rs") ? 0 : markers_conditions(markers);
}

static bool has_magic(struct span piece, const char *magic) {
    return piece.size >= strlen(magic) && memcmp(piece.data, magic, strlen(magic)) == 0;
}

void marker_scan_add(struct marker_scan *scan, struct span piece) {
    if (scan->tail_size == 0 && !scan->is_binary) {
        if (has_magic(piece, "CPCH"))
            scan->found |= MARKER_AST;
        scan->is_binary = scan->found || has_magic(piece, "\177ELF") || has_magic(piece, "gpch") ||
                          has_magic(piece, "!<arch>\n") ||
                          (piece.size >= 5 && memcmp(piece.data, "rust", 5) == 0);
    }
    if (scan->is_binary)
        return;

    size_t edge = piece.size < MARKER_OVERLAP_BYTES ? piece.size : MARKER_OVERLAP_BYTES;
    memcpy(scan->tail + scan->tail_size, piece.data, edge);
    struct span seam = {scan->tail, scan->tail_size + edge};
    scan->found |= markers_in(seam) | markers_in(piece);

    struct span latest = piece.size > edge ? piece : seam;
    scan->tail_size = latest.size < MARKER_OVERLAP_BYTES ? latest.size : MARKER_OVERLAP_BYTES;
    memmove(scan->tail, (const char *)latest.data + latest.size - scan->tail_size, scan->tail_size);
}

struct marker_scan marker_scan_head(int fd) {
    char head[16];
    struct marker_scan scan = {0};
    ssize_t size = pread(fd, head, sizeof(head), 0);
    if (size > 0)
        marker_scan_add(&scan, (struct span){head, (size_t)size});
    return scan;
}

static void scan_piece(void *scan, struct span piece) {
    marker_scan_add(scan, piece);
}

unsigned markers_in_file(const char *path) {
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    struct marker_scan scan = {0};
    if (fd >= 0 && !marker_scan_head(fd).is_binary)
        fd_scan(fd, scan_piece, &scan);
    return scan.found;
}
