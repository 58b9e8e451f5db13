/* Finds the program or library that an instruction is of, and enters each in the ledger once.
 *
 * It takes no lock of the loader's. It remembers a library by name and build id, not by address, so
 * one that is unloaded needs no notice, and one that is loaded again adds no new stacks. */
#pragma once

#include "services/heap/ledger_writer/ledger.h"

struct module {
    uint64_t start;
    uint64_t end;
    uint64_t base;
    uint16_t number; /* in the ledger; 0 if that had no room */
    bool is_own;     /* this library */
};

enum {
    MAX_LASTING_MODULES = 8,
    MAX_CURRENT_MODULES = 32,
};

/* Zero is none. */
struct modules {
    /* First those that are never unloaded, and then the others of the stack being walked. */
    struct module current[MAX_CURRENT_MODULES];
    size_t lasting_count;
    size_t count;
    struct known_module {
        uint64_t identity;
        uint16_t number;
    } known[2 * MAX_LEDGER_MODULES];
    size_t known_count;
};

static inline bool module_holds(const struct module *module, uint64_t address) {
    return address - module->start < module->end - module->start;
}

/* Before each stack. */
static inline void modules_forget_current(struct modules *modules) {
    modules->count = modules->lasting_count;
}

/* Returns NULL for code in no module. The result lasts until the next call. */
const struct module *modules_find(struct modules *modules, struct ledger *ledger, uint64_t address);
/* The path under which it stands in the ledger, in PATH_MAX bytes. */
void module_find_path(uint64_t address, char *ret);
