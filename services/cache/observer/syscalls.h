/* The system calls that are observed, as one table that both the filter and the decoder follow. */
#pragma once

#include <linux/audit.h>

#include "services/cache/observer/call.h"

#if defined(__x86_64__)
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && !defined(__AARCH64EB__)
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#else
#error "Kiln observes system calls on x86-64 and AArch64 only"
#endif

extern const struct syscall_rule syscall_rules[];
extern const size_t syscall_rule_count;
