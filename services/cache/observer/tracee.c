#include "services/cache/observer/tracee.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "services/cache/action/input_set.h"

enum {
    /* Most paths fit in one piece, and no piece crosses a page. */
    STRING_PIECE_BYTES = 256,
    PAGE_BYTES = 4096,
    MAX_FILE_BYTES = 64 << 20,
};

long tracee_request(int request, pid_t pid, uintptr_t address, uintptr_t data) {
    return syscall(SYS_ptrace, (long)request, (long)pid, address, data);
}

bool tracee_read(pid_t pid, uint64_t address, void *target, size_t size) {
    struct iovec local = {target, size};
    struct iovec remote = {(void *)(uintptr_t)address, size};
    return process_vm_readv(pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

bool tracee_write(pid_t pid, uint64_t address, const void *source, size_t size) {
    struct iovec local = {(void *)source, size};
    struct iovec remote = {(void *)(uintptr_t)address, size};
    return process_vm_writev(pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

bool tracee_read_string(pid_t pid, uint64_t address, char *text) {
    for (size_t done = 0; done < PATH_MAX;) {
        size_t size = PAGE_BYTES - (address + done) % PAGE_BYTES;
        size = size < STRING_PIECE_BYTES ? size : STRING_PIECE_BYTES;
        size = size < PATH_MAX - done ? size : PATH_MAX - done;
        if (!tracee_read(pid, address + done, text + done, size))
            return false;
        if (memchr(text + done, '\0', size))
            return true;
        done += size;
    }
    return false;
}

void tracee_set_result(pid_t pid, int64_t result) {
    struct user_regs_struct registers;
    struct iovec vector = {&registers, sizeof(registers)};
    if (tracee_request(PTRACE_GETREGSET, pid, NT_PRSTATUS, (uintptr_t)&vector) < 0)
        return;
#if defined(__x86_64__)
    registers.rax = (uint64_t)result;
#else
    registers.regs[0] = (uint64_t)result;
#endif
    tracee_request(PTRACE_SETREGSET, pid, NT_PRSTATUS, (uintptr_t)&vector);
}

int tracee_read_file(pid_t pid, const char *name, struct buffer *content) {
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    return file_read(AT_FDCWD, path, MAX_FILE_BYTES, content);
}

/* `status` is the text of that file. */
static long find_field(const struct buffer *status, const char *label, int base) {
    const char *line = status->failed ? NULL : strstr((const char *)status->data, label);
    return line ? strtol(line + strlen(label), NULL, base) : -1;
}

static void read_status(pid_t pid, struct buffer *status) {
    tracee_read_file(pid, "status", status);
    buffer_append(status, "", 1);
}

long tracee_status_field(pid_t pid, const char *label, int base) {
    AUTO(buffer) struct buffer status = {0};
    read_status(pid, &status);
    return find_field(&status, label, base);
}

/* Neither the stack nor the table of descriptors ever shrinks. */
bool tracee_has_passed_usual_limits(pid_t pid) {
    AUTO(buffer) struct buffer status = {0};
    read_status(pid, &status);
    /* The margin is for the environment, which lies on the stack and may be larger next time. */
    return find_field(&status, "\nVmStk:", 10) > USUAL_STACK_BYTES / 1024 * 7 / 8 ||
           find_field(&status, "\nFDSize:", 10) > USUAL_DESCRIPTOR_COUNT;
}

struct memory_range {
    uint64_t start;
    uint64_t end;
    bool is_writable;
    const char *name; /* a path, a name in brackets, or empty */
};

/* Returns the text of a process's mappings, or NULL. */
static char *read_mappings(pid_t pid, struct buffer *maps) {
    int r = tracee_read_file(pid, "maps", maps);
    buffer_append(maps, "", 1);
    return r < 0 || maps->failed ? NULL : (char *)maps->data;
}

static bool next_range(char **rest, struct memory_range *ret) {
    char *line = strsep(rest, "\n");
    if (!line || !*line)
        return false;
    ret->start = strtoull(line, &line, 16);
    ret->end = strtoull(line + 1, &line, 16);
    ret->is_writable = strncmp(line, " rw", 3) == 0;
    ret->name = line + strcspn(line, "/[");
    return true;
}

bool tracee_file_at(pid_t pid, uint64_t address, char *ret) {
    AUTO(buffer) struct buffer maps = {0};
    char *rest = read_mappings(pid, &maps);
    for (struct memory_range mapping; next_range(&rest, &mapping);)
        if (mapping.start <= address && address < mapping.end)
            return *mapping.name == '/' && path_format(ret, "%s", mapping.name) == 0;
    return false;
}

static bool may_hold_string(pid_t pid, const struct memory_range *mapping, const char *text) {
    static uint64_t piece[8192];
    uint64_t wanted = 0;
    uint64_t mask = 0;
    memcpy(&wanted, text, strlen(text) + 1);
    memset(&mask, UINT8_MAX, strlen(text) + 1);
    for (uint64_t at = mapping->start; at < mapping->end; at += sizeof(piece)) {
        size_t size = mapping->end - at < sizeof(piece) ? mapping->end - at : sizeof(piece);
        if (!tracee_read(pid, at, piece, size))
            return true;
        for (size_t i = 0; i < size / sizeof(*piece); i++)
            if ((piece[i] & mask) == wanted)
                return true;
    }
    return false;
}

bool tracee_may_hold_string(pid_t pid, const char *text) {
    AUTO(buffer) struct buffer maps = {0};
    char *rest = read_mappings(pid, &maps);
    if (!rest)
        return true;
    for (struct memory_range mapping; next_range(&rest, &mapping);)
        if (mapping.is_writable && strcmp(mapping.name, "[stack]") != 0 &&
            may_hold_string(pid, &mapping, text))
            return true;
    return false;
}
