#include "services/cache/daemon/processor.h"

#include "libs/base/cleanup.h"

#ifdef __x86_64__

#include <cpuid.h>

struct checksum processor_identity(void) {
    /* Vendor, model, features and brand. The masks leave out what differs from core to core. */
    static const struct {
        uint32_t leaf, subleaf, ebx_mask;
    } queries[] = {
        {0, 0, ~0U},          {1, 0, 0},          {7, 0, ~0U},          {7, 1, ~0U},
        {0xd, 0, ~0U},        {0xd, 1, 0},        {0x14, 0, ~0U},       {0x19, 0, ~0U},
        {0x24, 0, ~0U},       {0x80000001, 0, 0}, {0x80000002, 0, ~0U}, {0x80000003, 0, ~0U},
        {0x80000004, 0, ~0U}, {0x80000005, 0, 0}, {0x80000006, 0, 0},   {0x80000008, 0, ~0U},
        {0x80000021, 0, 0},
    };
    uint32_t answers[ARRAY_SIZE(queries)][4] = {0};
    for (size_t i = 0; i < ARRAY_SIZE(queries); i++) {
        uint32_t *answer = answers[i];
        __get_cpuid_count(queries[i].leaf, queries[i].subleaf, &answer[0], &answer[1], &answer[2],
                          &answer[3]);
        answer[1] &= queries[i].ebx_mask;
    }
    return checksum_of((struct span){answers, sizeof(answers)});
}

#else

#include <fcntl.h>

#include "libs/base/file.h"

/* On AArch64 compilers read this file, and it holds no readings that vary. */
struct checksum processor_identity(void) {
    AUTO(buffer) struct buffer text = {0};
    file_read(AT_FDCWD, "/proc/cpuinfo", 1 << 20, &text);
    return checksum_of(buffer_span(&text));
}

#endif
