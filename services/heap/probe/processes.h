/* The processes that are probed: a command or a running process, and those that it starts. Each of
 * their programs gets a ledger, as if the library had been in it.
 *
 * Each process has probes of its own, since a probe on the C library for all processes would slow
 * the whole machine. Descendants are found through perf's side band (process_events.h), since
 * ptrace would break debuggers, LeakSanitizer and kiln-cc. */
#pragma once

#include "services/heap/ledger_writer/blocks.h"
#include "services/heap/ledger_writer/regions.h"
#include "services/heap/probe/kernel.h"
#include "services/heap/probe/process_events.h"

/* What lasts from one exec to the next. */
struct program {
    int64_t start_ns;
    VECTOR(struct code {
        uint64_t start;
        uint64_t end;
        uint64_t bias;
        struct binary *binary; /* may be NULL */
        uint16_t module;       /* 0 until a stack has it */
    })
    code; /* a later one hides an earlier */
    VECTOR(struct thread {
        uint64_t id;
        struct block resized; /* its address is 0 unless realloc has a sampled block */
        uint64_t stack_address;
        struct buffer stack;
        uint64_t top;
    })
    threads;
    struct ledger_header header; /* until the ledger is open */
    struct ledger ledger;
    bool has_tried_ledger;
    bool has_command;
    struct blocks blocks;
    struct regions regions;
};

struct process {
    uint32_t id;
    int fd; /* readable when it has ended; -1 if it was gone at once */
    bool has_ended;
    bool is_held; /* a command before its exec */
    link_list links;
    VECTOR(struct attachment {
        const struct binary *binary;
        int64_t time_ns; /* 0 if it failed */
    })
    attachments;
    struct program program;
};

/* Set the first four, and leave the rest zero. AUTO(processes) releases them, and ends their
 * ledgers. */
struct processes {
    struct kernel *kernel;
    const char *session;
    uint64_t max_ledger_bytes;
    char *const *command;

    struct binaries binaries;
    const struct binary *c_library; /* this machine's, which most programs will map */
    VECTOR(struct process *) list;
    uint64_t lost_count; /* that has been entered in the ledgers */
};
void processes_cleanup(struct processes *processes);

/* For a child that has not executed `program` yet. */
int processes_add_held(struct processes *processes, uint32_t id, const char *program,
                       struct error *err);
int processes_add_running(struct processes *processes, uint32_t id, struct error *err);

struct process *processes_find(const struct processes *processes, uint32_t id);
process_event_visitor processes_take_event;
/* After all events of the processes that have `has_ended`. A loss may be any process's. */
void processes_reap(struct processes *processes, uint64_t lost_count);

/* Opens it if need be. Returns NULL if it cannot. */
struct ledger *process_find_ledger(const struct processes *processes, struct process *process);
