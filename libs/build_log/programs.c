#include "libs/build_log/programs.h"

#include <alloca.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/build_log/log.h"
#include "libs/build_log/session.h"

#define START_MEMBERS(N) N(pid) N(parent_pid) N(time_ns) N(flags) N(earlier_cpu_ns)
#define END_MEMBERS(N) N(pid) N(time_ns) N(ending) N(exit_status) N(cpu_ns) N(peak_bytes)

#define PUT_NUMBER(member) at = number_encode(at, from->member);
#define GET_NUMBER(member) to.member = cursor_number(in);

#define LEFT_OUT "..."

enum {
    MAX_FRAME_BYTES = RECORD_HEAD_BYTES + 6 * MAX_NUMBER_BYTES + RECORD_TAIL_BYTES,
    /* A word is masked whole or left out, since a secret that is cut short would not be found. */
    MAX_WORD_BYTES = 1024,
    /* Others append while this process compares the log's size with its limit. */
    SIZE_MARGIN_BYTES = 1 << 20,
    MAX_SUSPECTS = 8,
    FILTER_BITS = 2048,
};

/* --- Secrets.
 *
 * To judge the name of every variable would take longer than all the rest. A value can only turn up
 * in the words if its first bytes do, so a filter of the words' pieces rules out nearly all. */

static size_t hash_piece(const char *at) {
    const uint8_t *bytes = (const uint8_t *)at;
    uint32_t piece = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
    return (piece * 0x9e3779b1U >> 16) % FILTER_BITS;
}

static bool has_piece(const char *at) {
    return at[0] && at[1] && at[2] && at[3];
}

static void add_pieces(uint8_t *filter, const char *word) {
    for (const char *at = word; has_piece(at) && at - word < MAX_WORD_BYTES; at++)
        filter[hash_piece(at) / 8] |= 1 << hash_piece(at) % 8;
}

static bool may_turn_up(const uint8_t *filter, const char *value) {
    for (const char *at = value; has_piece(at); at++)
        if (!(filter[hash_piece(at) / 8] >> hash_piece(at) % 8 & 1))
            return false;
    return has_piece(value);
}

static __attribute__((noinline)) void find_secrets(const char *path, char *const *arguments,
                                                   char *const *envp, struct mask *ret) {
    uint8_t filter[FILTER_BITS / 8] = {0};
    add_pieces(filter, path);
    for (size_t i = 0; arguments[i] && i < MAX_PROGRAM_WORDS_BYTES; i++)
        add_pieces(filter, arguments[i]);
    char *suspects[MAX_SUSPECTS + 1] = {0};
    size_t count = 0;
    for (char *const *entry = envp; entry && *entry && count <= MAX_SUSPECTS; entry++) {
        const char *equals = strchr(*entry, '=');
        if (equals && may_turn_up(filter, equals + 1))
            suspects[count++] = *entry;
    }
    mask_init(ret, count > MAX_SUSPECTS ? envp : suspects);
}

/* --- Writing. */

/* Returns their size. */
static size_t put_words(const char *path, char *const *argv, char *const *envp, char *ret) {
    char *const *arguments = argv && *argv ? argv + 1 : (char *const[]){NULL};
    struct mask mask;
    find_secrets(path, arguments, envp, &mask);
    size_t size = 0;
    for (const char *word = path, *previous = NULL; word; previous = word, word = *arguments++) {
        size_t room = MAX_PROGRAM_WORDS_BYTES - sizeof(LEFT_OUT) - size;
        size_t length = strnlen(word, MAX_WORD_BYTES) < MAX_WORD_BYTES
                            ? mask_word(&mask, previous, word, ret + size, room)
                            : room;
        if (length >= room)
            return (size_t)(stpcpy(ret + size, LEFT_OUT) + 1 - ret);
        size += length + 1;
    }
    return size;
}

/* A write past `ulimit -f` would end the process. */
static bool has_room(int fd) {
    struct rlimit limit;
    struct stat status;
    if (getrlimit(RLIMIT_FSIZE, &limit) < 0)
        return false;
    return limit.rlim_cur == RLIM_INFINITY ||
           (fstat(fd, &status) == 0 && (rlim_t)status.st_size + SIZE_MARGIN_BYTES < limit.rlim_cur);
}

/* The body lies between the room for the head, at `record`, and `end`. */
static __attribute__((noinline)) void append(const char *directory, enum record_type type,
                                             uint8_t *record, uint8_t *end) {
    uint32_t size = (uint32_t)(end - record - RECORD_HEAD_BYTES);
    record[0] = RECORD_MARK;
    record[1] = (uint8_t)type;
    memcpy(record + RECORD_HEAD_BYTES - sizeof(size), &size, sizeof(size));
    memcpy(end, &(uint32_t){~size}, RECORD_TAIL_BYTES);
    char *path = alloca(strlen(directory) + sizeof("/" BUILD_LOG_FILE));
    stpcpy(stpcpy(path, directory), "/" BUILD_LOG_FILE);
    AUTO(fd) int fd = open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && has_room(fd))
        (void)!write(fd, record, RECORD_HEAD_BYTES + size + RECORD_TAIL_BYTES);
}

void program_log_add_start(const char *directory, const struct program_start *start,
                           const char *path, char *const *argv, char *const *envp) {
    const struct program_start *from = start;
    uint8_t record[MAX_FRAME_BYTES + MAX_PROGRAM_WORDS_BYTES], *at = record + RECORD_HEAD_BYTES;
    START_MEMBERS(PUT_NUMBER)
    /* Their size comes first, and always takes two bytes. */
    size_t size = put_words(path, argv, envp, (char *)at + 2);
    at[0] = (uint8_t)(size | 0x80);
    at[1] = (uint8_t)(size >> 7);
    append(directory, RECORD_PROGRAM_START, record, at + 2 + size);
}

void program_log_add_end(const char *directory, const struct program_end *end) {
    const struct program_end *from = end;
    uint8_t record[MAX_FRAME_BYTES], *at = record + RECORD_HEAD_BYTES;
    END_MEMBERS(PUT_NUMBER)
    append(directory, RECORD_PROGRAM_END, record, at);
}

/* --- Reading. */

struct program_start program_log_get_start(struct cursor *in) {
    struct program_start to;
    START_MEMBERS(GET_NUMBER)
    to.words = cursor_take(in, cursor_number(in));
    in->failed |= to.words.size == 0 || to.words.size > MAX_PROGRAM_WORDS_BYTES ||
                  ((const char *)to.words.data)[to.words.size - 1] != '\0';
    return to;
}

struct program_end program_log_get_end(struct cursor *in) {
    struct program_end to;
    END_MEMBERS(GET_NUMBER)
    in->failed |= to.ending >= ENDING_COUNT;
    return to;
}
