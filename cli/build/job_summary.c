#include "cli/build/job_summary.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/trace/client.h"
#include "libs/base/cleanup.h"
#include "libs/base/mask.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"

enum {
    /* GitHub drops a step's whole summary if it is over 1 MiB. The rest is for other writers. */
    MAX_FILE_BYTES = (1 << 20) - (64 << 10),
    MIN_FENCE_LENGTH = 3,
};

const char *job_summary_path(void) {
    const char *path = getenv("GITHUB_STEP_SUMMARY");
    return path && *path ? path : NULL;
}

/* Returns memory from malloc, or NULL. */
static char *make_text(char *const *command, const char *report) {
    AUTO(memory) char *command_line = mask_copy_command(command);
    AUTO(memory) char *text = NULL;
    size_t size = 0;
    FILE *out = command_line ? open_memstream(&text, &size) : NULL;
    if (!out)
        return NULL;
    fputs("$ ", out);
    print_short_name(command_line, out);
    fprintf(out, "\n%s", report);
    if (fclose(out) != 0)
        return NULL;
    /* The log was masked by each command's own environment, which the build may have cleared. */
    struct mask mask;
    mask_init(&mask, environ);
    return mask_copy(&mask, text);
}

static void put_fence(struct buffer *out, size_t length) {
    for (size_t i = 0; i < length; i++)
        buffer_append(out, "`", 1);
}

/* Markdown takes all of a code block as text, and only a fence as long as its first can end it. */
static void put_code_block(struct buffer *out, const char *text) {
    size_t fence_length = MIN_FENCE_LENGTH;
    for (const char *at = text; (at = strchr(at, '`'));) {
        size_t length = strspn(at, "`");
        fence_length = length >= fence_length ? length + 1 : fence_length;
        at += length;
    }
    put_fence(out, fence_length);
    buffer_printf(out, "text\n%s%s", text, text_ends_with(text, "\n") ? "" : "\n");
    put_fence(out, fence_length);
    buffer_printf(out, "\n\n");
}

static int append_whole(const char *path, struct span bytes, struct error *err) {
    AUTO(fd) int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return negative_errno();
    if ((uint64_t)status.st_size + bytes.size > MAX_FILE_BYTES)
        return error_set(err, -EFBIG, "it would come too near GitHub's limit of 1 MiB");
    /* One write, so that builds which end at once do not mix their reports. */
    ssize_t written = write(fd, bytes.data, bytes.size);
    if (written < 0)
        return negative_errno();
    if ((size_t)written == bytes.size)
        return 0;
    /* An open code block would swallow what others append. */
    if (ftruncate(fd, lseek(fd, 0, SEEK_CUR) - written) < 0)
        return negative_errno();
    return -ENOSPC;
}

int job_summary_append(const char *path, char *const *command, const char *report,
                       struct error *err) {
    AUTO(memory) char *text = make_text(command, report);
    if (!text)
        return -ENOMEM;
    utf8_repair(text);
    AUTO(buffer) struct buffer markdown = {0};
    /* What is there already may end within a line. */
    buffer_printf(&markdown, "\n\n### Kiln's build report\n\n");
    put_code_block(&markdown, text);
    return markdown.failed ? -ENOMEM : append_whole(path, buffer_span(&markdown), err);
}
