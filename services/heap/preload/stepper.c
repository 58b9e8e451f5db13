#include "services/heap/preload/stepper.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libunwind-x86_64.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libs/base/file.h"

#define LIBRARY "libunwind-x86_64.so.8"

/* To learn a rule, libunwind steps with made-up registers, which no real address is near. What it
 * loads from near them is the address with a mark. So each result shows how it came about. */
#define MADE_UP (UINT64_C(1) << 62)
#define LOADED (UINT64_C(1) << 61)
#define MADE_UP_SP (MADE_UP | UINT64_C(1) << 40)
#define MADE_UP_BP (MADE_UP | UINT64_C(2) << 40)
#define MADE_UP_OTHER (MADE_UP | UINT64_C(3) << 40)

static struct {
    unw_addr_space_t space;
    __typeof__(unw_init_remote) *init_remote;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_reg;
    __typeof__(unw_is_signal_frame) *is_signal_frame;
    int (*search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *,
                               int, void *);
} unwind;

struct step {
    struct registers registers;
    struct dl_find_object module;
    bool has_information;
};

bool memory_is_readable(uint64_t address) {
    /* The kernel reads the set before it finds that there is no such operation. */
    return address >= 4096 &&
           syscall(SYS_rt_sigprocmask, -1L, address, NULL, sizeof(uint64_t)) < 0 && errno == EINVAL;
}

/* --- What libunwind asks. */

static int find_procedure(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *ret,
                          int needs_unwind_info, void *context) {
    /* The version, and the encodings that every linker gives .eh_frame_hdr's three parts. */
    static const uint8_t usual[] = {1, 0x1b, 0x03, 0x3b};
    struct step *step = context;
    const uint32_t *head =
        _dl_find_object((void *)ip, &step->module) == 0 ? step->module.dlfo_eh_frame : NULL;
    if (!head || memcmp(head, usual, sizeof(usual)) != 0)
        return -UNW_ENOINFO;
    unw_dyn_info_t table = {
        .start_ip = (uintptr_t)step->module.dlfo_map_start,
        .end_ip = (uintptr_t)step->module.dlfo_map_end,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = (uintptr_t)head,
                  .table_len = head[2],
                  .table_data = (uintptr_t)&head[3]},
    };
    int r = unwind.search_unwind_table(space, ip, &table, ret, needs_unwind_info, context);
    step->has_information |= r == 0;
    return r;
}

static void release_procedure(unw_addr_space_t space, unw_proc_info_t *procedure, void *context) {}

static int find_dynamic_code(unw_addr_space_t space, unw_word_t *ret, void *context) {
    return -UNW_ENOINFO;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int writes,
                         void *context) {
    const struct step *step = context;
    bool is_in_module = address >= (uintptr_t)step->module.dlfo_map_start &&
                        address < (uintptr_t)step->module.dlfo_map_end;
    if (!writes && (address & step->registers.sp & MADE_UP))
        *value = address | LOADED;
    else if (!writes && (is_in_module || memory_is_readable(address)))
        memcpy(value, (const void *)address, sizeof(*value));
    else
        return -UNW_EINVAL;
    return 0;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int writes, void *context) {
    const struct registers *registers = &((const struct step *)context)->registers;
    *value = number == UNW_X86_64_RIP   ? registers->ip
             : number == UNW_X86_64_RSP ? registers->sp
             : number == UNW_X86_64_RBP ? registers->bp
                                        : MADE_UP_OTHER;
    return writes ? -UNW_EINVAL : 0;
}

/* --- Loading. */

/* libunwind opens a pipe at its first use. Only its own way to memory would need that. */
static void use_first(void) {
    int fds[] = {eventfd(0, EFD_CLOEXEC), eventfd(0, EFD_CLOEXEC)};
    close(fds[0]);
    close(fds[1]);
    unw_cursor_t cursor;
    unwind.init_remote(&cursor, unwind.space, &(struct step){0});
    struct stat ends[2];
    if (fstat(fds[0], &ends[0]) == 0 && fstat(fds[1], &ends[1]) == 0 && S_ISFIFO(ends[0].st_mode) &&
        file_is_same(&ends[0], &ends[1]) && (fcntl(fds[0], F_GETFL) & O_NONBLOCK)) {
        close(fds[0]);
        close(fds[1]);
    }
}

bool stepper_load(void) {
    unw_accessors_t accessors = {
        .find_proc_info = find_procedure,
        .put_unwind_info = release_procedure,
        .get_dyn_info_list_addr = find_dynamic_code,
        .access_mem = access_memory,
        .access_reg = access_register,
    };
    void *library = dlmopen(LM_ID_NEWLM, LIBRARY, RTLD_NOW);
    __typeof__(unw_create_addr_space) *create = NULL;
    if (!library || !(create = dlsym(library, "_Ux86_64_create_addr_space")) ||
        !(unwind.init_remote = dlsym(library, "_Ux86_64_init_remote")) ||
        !(unwind.step = dlsym(library, "_Ux86_64_step")) ||
        !(unwind.get_reg = dlsym(library, "_Ux86_64_get_reg")) ||
        !(unwind.is_signal_frame = dlsym(library, "_Ux86_64_is_signal_frame")) ||
        !(unwind.search_unwind_table = dlsym(library, "_Ux86_64_dwarf_search_unwind_table")) ||
        !(unwind.space = create(&accessors, 0))) {
        while (dlerror())
            continue;
        return false;
    }
    use_first();
    return true;
}

/* --- Stepping. */

/* Returns as unw_step does. The new ip is the return address itself. */
static int take_step(struct step *step, bool *ret_is_signal) {
    unw_cursor_t cursor;
    int r = unwind.space ? unwind.init_remote(&cursor, unwind.space, step) ?: unwind.step(&cursor)
                         : -UNW_ENOINFO;
    struct registers caller;
    if (r <= 0 || unwind.get_reg(&cursor, UNW_X86_64_RIP, &caller.ip) < 0 ||
        unwind.get_reg(&cursor, UNW_X86_64_RSP, &caller.sp) < 0 ||
        unwind.get_reg(&cursor, UNW_X86_64_RBP, &caller.bp) < 0)
        return r <= 0 ? r : -UNW_EBADREG;
    *ret_is_signal = unwind.is_signal_frame(&cursor) > 0;
    step->registers = caller;
    return r;
}

struct rule stepper_learn(uint64_t ip) {
    struct step step = {.registers = {ip, MADE_UP_SP, MADE_UP_BP}};
    int r = take_step(&step, &(bool){false});
    if (!step.has_information)
        return GUESSED_RULE;
    if (r <= 0)
        return (struct rule){.kind = r == 0 ? RULE_OUTERMOST : RULE_INTRICATE};
    struct registers caller = step.registers;
    bool is_by_bp = caller.sp >= MADE_UP_BP;
    uint64_t distance = caller.sp - (is_by_bp ? MADE_UP_BP : MADE_UP_SP);
    int64_t bp_offset = caller.bp == MADE_UP_BP ? 0 : (int64_t)((caller.bp ^ LOADED) - caller.sp);
    if (distance > INT32_MAX || caller.ip != ((caller.sp - 8) | LOADED) ||
        bp_offset != (int16_t)bp_offset)
        return (struct rule){.kind = RULE_INTRICATE};
    return (struct rule){is_by_bp ? RULE_BY_BP : RULE_BY_SP, (int16_t)bp_offset, (int32_t)distance};
}

bool stepper_step(struct registers *registers) {
    struct step step = {.registers = *registers};
    bool is_signal = false;
    if (take_step(&step, &is_signal) <= 0 || step.registers.ip == 0)
        return false;
    *registers = step.registers;
    registers->ip -= !is_signal;
    return true;
}
