#include "services/cache/observer/step/stream_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/observer/step/descriptors.h"
#include "services/cache/observer/tracee.h"
#include "services/cache/tools/identity.h"

enum {
    MAX_COUNT_TRIES = 1000,
};

/* What the launcher has read, and what is still in the pipe. */
static int64_t count_written(const char *pipe, const struct read_count *count) {
    AUTO(fd) int fd = open(pipe, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    uint64_t value = 0;
    int unread = 0;
    for (int i = 0; i < MAX_COUNT_TRIES; i++) {
        value = read_count_get(count);
        ioctl(fd, FIONREAD, &unread);
        if (value % 2 == 0 && value == read_count_get(count))
            break;
        clock_sleep_ns(NS_PER_MS);
    }
    return (int64_t)(value / 2) + unread;
}

static bool is_log(const struct step_options *options) {
    return file_is_same(&options->streams[0].status, &options->streams[1].status);
}

/* The index of the stream, or -1. */
static int find_stream(const struct step_recorder *step, int fd) {
    const struct real_stream *streams = step->options->step->streams;
    struct stat status;
    if ((!S_ISREG(streams[0].status.st_mode) && !S_ISREG(streams[1].status.st_mode)) ||
        stat(proc_path_of(step->thread->pid, fd).text, &status) < 0)
        return -1;
    for (int i = 1; i >= 0; i--)
        if (S_ISREG(streams[i].status.st_mode) && file_is_same(&status, &step->streams[i + 1]))
            return i;
    return -1;
}

bool step_find_stream_file(const struct step_recorder *step, int fd, struct real_stream *ret) {
    int index = find_stream(step, fd);
    if (index < 0)
        return false;
    const struct step_options *options = step->options->step;
    *ret = options->streams[index];
    int64_t bytes =
        count_written(proc_path_of(step->thread->pid, fd).text, &options->read_counts[index]);
    ret->offset += bytes;
    ret->told_offset = bytes > 0 ? ret->offset : ret->told_offset;
    if (ret->status.st_size < ret->offset)
        ret->status.st_size = ret->offset;
    return true;
}

void step_truncate_stream(struct step_recorder *step, int fd) {
    struct real_stream stream;
    if (fd >= 0 && step_find_stream_file(step, fd, &stream) && stream.status.st_size > 0)
        step_hinder(step, NEEDS_FILE_FOR_STREAM);
}

/* --- Answers. */

struct expectation step_examine_stream(const struct syscall *call, int fd) {
    if (fd < 0 || find_stream(call->step, fd) < 0)
        return NO_EXPECTATION;
    bool is_extended = call->rule->number == SYS_statx;
    call->step->thread->step.stream_fd = fd;
    call->step->thread->step.answer_address =
        argument(call, is_extended                            ? 5
                       : call->rule->number == SYS_newfstatat ? 3
                                                              : 2);
    return (struct expectation){.kind = is_extended ? EXPECT_EXTENDED_STATUS : EXPECT_STATUS};
}

/* The kernel's struct statx, as far as it tells a file from a pipe. */
struct extended_status {
    uint32_t before_mode[7];
    uint16_t mode;
    uint64_t inode;
    uint64_t size;
    uint64_t before_device[11];
    uint32_t major;
    uint32_t minor;
};

static void give_extended_status(pid_t pid, uint64_t address, const struct stat *status) {
    struct extended_status answer;
    if (!tracee_read(pid, address, &answer, sizeof(answer)))
        return;
    answer.mode = (uint16_t)status->st_mode;
    answer.inode = status->st_ino;
    answer.size = (uint64_t)status->st_size;
    answer.major = major(status->st_dev);
    answer.minor = minor(status->st_dev);
    tracee_write(pid, address, &answer, sizeof(answer));
}

bool step_answer_for_stream(struct step_recorder *step, struct expectation expectation,
                            int64_t result) {
    if (expectation.kind != EXPECT_OFFSET && expectation.kind != EXPECT_STATUS &&
        expectation.kind != EXPECT_EXTENDED_STATUS)
        return false;
    const struct thread *thread = step->thread;
    struct real_stream stream;
    if (!step_find_stream_file(step, thread->step.stream_fd, &stream))
        return true;
    if (expectation.kind == EXPECT_OFFSET)
        tracee_set_result(thread->pid, stream.told_offset);
    else if (result == 0 && expectation.kind == EXPECT_STATUS)
        tracee_write(thread->pid, thread->step.answer_address, &stream.status, sizeof(struct stat));
    else if (result == 0)
        give_extended_status(thread->pid, thread->step.answer_address, &stream.status);
    return true;
}

/* --- Calls. */

/* How often the program asks for the offsets of the two streams as it starts, whatever it goes on
 * to do. Perl keeps its answers for `tell`, which is of no use in a log. */
static unsigned count_opening_questions(const struct step_recorder *step) {
    char link[64];
    char image[PATH_MAX];
    snprintf(link, sizeof(link), "/proc/%d/exe", step->thread->pid);
    if (!read_link(link, image))
        return 0;
    const char *name = path_basename(image);
    if (text_after(name, "python"))
        return 2;
    if (text_after(name, "perl"))
        return is_log(step->options->step);
    return text_after(name, "llvm-") || identity_of_tool(image) != TOOL_NONE;
}

static struct expectation decode_file_use(const struct syscall *call) {
    return find_stream(call->step, (int)argument(call, 1)) < 0
               ? NO_EXPECTATION
               : step_hinder(call->step, NEEDS_FILE_FOR_STREAM);
}

static struct expectation decode_seek(const struct syscall *call) {
    struct step_recorder *step = call->step;
    int fd = (int)argument(call, 1);
    int index = find_stream(step, fd);
    if (index < 0 || argument(call, 2) != 0 || argument(call, 3) != SEEK_CUR)
        return decode_file_use(call);
    /* The key tells only whether a file of its own begins with the step's text. */
    const struct step_options *options = step->options->step;
    if ((is_log(options) || options->streams[index].offset > 0) &&
        step->thread->step.question_counts[fd == STDERR_FILENO]++ >= count_opening_questions(step))
        step_refuse(step, REASON_STANDARD_STREAM, "it asks for its offset in a file");
    step->thread->step.stream_fd = fd;
    return (struct expectation){.kind = EXPECT_OFFSET};
}

static struct expectation decode_write_at(const struct syscall *call) {
    step_decode_use(call);
    return decode_file_use(call);
}

static struct expectation decode_fstat(const struct syscall *call) {
    return step_examine_stream(call, (int)argument(call, 1));
}

static const struct syscall_rule all[] = {
    {SYS_lseek, .decode = decode_seek},         {SYS_fstat, .decode = decode_fstat},
    {SYS_fsync, .decode = decode_file_use},     {SYS_fdatasync, .decode = decode_file_use},
    {SYS_ftruncate, .decode = decode_file_use}, {SYS_fallocate, .decode = decode_file_use},
    {SYS_pwrite64, .decode = decode_write_at},  {SYS_pwritev, .decode = decode_write_at},
    {SYS_pwritev2, .decode = decode_write_at},
};

size_t step_choose_stream_rules(const struct recorder_options *options,
                                struct syscall_rule *rules) {
    const struct real_stream *streams = options->step->streams;
    if (!S_ISREG(streams[0].status.st_mode) && !S_ISREG(streams[1].status.st_mode))
        return 0;
    size_t count = 0;
    for (const struct syscall_rule *rule = all; rule < all + ARRAY_SIZE(all); rule++) {
        /* These two are frequent, and it does not pay to follow each copy of a log. */
        bool is_frequent = rule->number == SYS_lseek || rule->number == SYS_fstat;
        if (!is_frequent || !is_log(options->step)) {
            rules[count++] = *rule;
            continue;
        }
        for (uint32_t fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
            rules[count++] = (struct syscall_rule){rule->number, rule->decode, .flags = 1,
                                                   .when = WHEN_EQUAL, .flag = fd};
    }
    return count;
}

const struct syscall_rule *step_find_stream_rule(uint64_t number) {
    for (const struct syscall_rule *rule = all; rule < all + ARRAY_SIZE(all); rule++)
        if (rule->number == number)
            return rule;
    return NULL;
}
