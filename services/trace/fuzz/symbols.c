#include <assert.h>

#include "libs/base/cleanup.h"
#include "libs/symbols/demangle.h"
#include "libs/symbols/function_path.h"
#include "libs/symbols/index_builder.h"
#include "libs/symbols/unwinder.h"
#include "services/trace/fuzz/targets.h"

/* The seeds have their code here. */
enum {
    FIRST_ADDRESS = 0x1000,
    END_ADDRESS = 0x1400,
    STACK_ADDRESS = 0x7000,
};

void fuzz_binary(struct span input) {
    AUTO(buffer) struct buffer bytes = {0};
    struct error err = {0};
    int r = symbol_index_build(&input, 1, &bytes, &err);
    assert(r == 0 || (r == -EINVAL && *err.message));
    struct symbol_index index;
    if (r < 0)
        return;
    r = symbol_index_open(buffer_span(&bytes), &index, &err);
    assert(r == 0);
    for (uint64_t offset = FIRST_ADDRESS; offset < END_ADDRESS; offset += 7) {
        uint64_t address = index.facts.kernel_text + offset;
        symbol_index_locate(&index, offset, &address);
        struct frame entry = symbol_index_entry(&index, address);
        assert(strlen(entry.function) + strlen(entry.file) < 2 * bytes.size);
    }
}

void fuzz_call_frames(struct span input) {
    AUTO(unwinder) struct unwinder *unwinder = NULL;
    if (unwinder_new(input, &unwinder, NULL) < 0)
        return;
    for (uint64_t address = FIRST_ADDRESS; address < END_ADDRESS; address += 3) {
        struct unwind_state state = {
            {[REGISTER_BP] = STACK_ADDRESS + 64, [REGISTER_SP] = STACK_ADDRESS},
            .stack_address = STACK_ADDRESS,
            .stack = input};
        unwinder_step(unwinder, address, &state);
    }
}

void fuzz_name(struct span input) {
    AUTO(memory) char *name = strndup(input.data, input.size);
    AUTO(buffer) struct buffer symbol = {0};
    AUTO(buffer) struct buffer path = {0};
    demangle(name, &symbol);
    function_path((const char *)symbol.data, &path);
    assert(path.size > 0 || !*symbol.data);
}
