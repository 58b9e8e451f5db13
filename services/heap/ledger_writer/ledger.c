#include "services/heap/ledger_writer/ledger.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "services/heap/ledger_writer/pages.h"

enum {
    PAGE_BYTES = 4096,
    MIN_BYTES = LEDGER_RECORDS_OFFSET + PAGE_BYTES,
    /* With its index and the other tables, this keeps what a process gains below 16 MB. */
    SPARSE_BYTES = 7 << 20,
    DENSE_BYTES = 1 << 30,
    MAX_DENSE_SAMPLE_BYTES = 64 * 1024,
    FIRST_INDEX_SIZE = 1024,
};

#define RECORD_MASK ((uint32_t)(MAX_LEDGER_BYTES / RECORD_UNIT_BYTES - 1))

/* --- Room. */

static void *record_at(const struct ledger *ledger, uint32_t id) {
    return (char *)ledger->header + (size_t)id * RECORD_UNIT_BYTES;
}

/* `tail` follows the record. Returns 0 if there is no room. */
static uint32_t append(struct ledger *ledger, struct span record, struct span tail) {
    size_t size = record_padded(record.size + tail.size);
    if (size > ledger->capacity - ledger->used ||
        !ledger_file_back(&ledger->file, ledger->used + size)) {
        ledger->capacity = ledger->used;
        ledger->header->flags |= LEDGER_IS_FULL;
        return 0;
    }
    uint32_t id = (uint32_t)(ledger->used / RECORD_UNIT_BYTES);
    memcpy(mempcpy(record_at(ledger, id), record.data, record.size), tail.data, tail.size);
    __atomic_store_n(&ledger->header->used_bytes, ledger->used += size, __ATOMIC_RELEASE);
    return id;
}

/* --- Stacks. */

/* A slot has a record, and above that some bits of its hash, which spare most looks at the records.
 * Returns the key's slot or an empty one, and gives those bits. */
static uint32_t *probe(const struct ledger *ledger, const struct record_key *key,
                       uint32_t *ret_tag) {
    uint64_t words[2];
    memcpy(words, key, sizeof(words));
    uint64_t hash = words[0] * UINT64_C(0xff51afd7ed558ccd) + words[1];
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    *ret_tag = (uint32_t)hash & ~RECORD_MASK;
    for (size_t i = hash >> 32;; i++) {
        uint32_t *slot = &ledger->index[i & (ledger->index_size - 1)];
        if (!*slot || ((*slot & ~RECORD_MASK) == *ret_tag &&
                       memcmp(record_at(ledger, *slot & RECORD_MASK), key, sizeof(*key)) == 0))
            return slot;
    }
}

static bool grow_index(struct ledger *ledger) {
    uint32_t *old = ledger->index;
    size_t old_size = ledger->index_size;
    size_t size = old ? 2 * old_size : FIRST_INDEX_SIZE;
    uint32_t *index = pages_new(size * sizeof(*index));
    if (!index)
        return false;
    ledger->index = index;
    ledger->index_size = size;
    for (size_t i = 0; old && i < old_size; i++)
        if (old[i])
            *probe(ledger, record_at(ledger, old[i] & RECORD_MASK), &(uint32_t){0}) = old[i];
    pages_free(old, old_size * sizeof(*old));
    return true;
}

/* The record is its key, and then zeros. Returns 0 if there is no room. */
static uint32_t intern(struct ledger *ledger, struct record_key key, size_t size) {
    static const struct ledger_stack zeros;
    if (ledger->index_count >= ledger->index_size / 8 * 7 && !grow_index(ledger)) {
        ledger->header->flags |= LEDGER_IS_FULL;
        return 0;
    }
    uint32_t tag;
    uint32_t *slot = probe(ledger, &key, &tag);
    if (*slot)
        return *slot & RECORD_MASK;
    uint32_t id =
        append(ledger, (struct span){&key, sizeof(key)}, (struct span){&zeros, size - sizeof(key)});
    *slot = id ? id | tag : 0;
    ledger->index_count += id != 0;
    return id;
}

uint32_t ledger_find_stack(struct ledger *ledger, enum account account, const uint64_t *frames,
                           size_t depth) {
    size_t level = 0;
    while (level < depth && level < ledger->path_depth &&
           ledger->path_frames[level] == frames[depth - 1 - level])
        level++;
    uint32_t node = level ? ledger->path_nodes[level - 1] : 0;
    for (; level < depth; level++) {
        uint64_t frame = frames[depth - 1 - level];
        struct record_key key = {LEDGER_NODE, frame >> FRAME_ADDRESS_BITS, node,
                                 frame_address(frame)};
        node = intern(ledger, key, sizeof(key));
        if (!node)
            return ledger->spare_stacks[account];
        ledger->path_frames[level] = frame;
        ledger->path_nodes[level] = node;
        ledger->path_depth = level + 1;
    }
    return intern(ledger, (struct record_key){LEDGER_STACK, account, node, 0},
                  sizeof(struct ledger_stack))
               ?: ledger->spare_stacks[account];
}

const struct tally *ledger_tally(const struct ledger *ledger, uint32_t stack) {
    return &((const struct ledger_stack *)record_at(ledger, stack))->tally;
}

uint16_t ledger_add_module(struct ledger *ledger, const char *path, struct span build_id,
                           const struct stat *status) {
    struct ledger_module module = {.key = {LEDGER_MODULE, .number = strlen(path) + 1}};
    if (build_id.size > 0 && build_id.size <= sizeof(module.build_id))
        memcpy(module.build_id, build_id.data, module.build_id_size = build_id.size);
    if (status) {
        module.file_bytes = (uint64_t)status->st_size;
        module.modified_ns = timespec_to_ns(status->st_mtim);
    }
    return ledger->module_count < MAX_LEDGER_MODULES &&
                   append(ledger, (struct span){&module, sizeof(module)},
                          (struct span){path, module.key.number})
               ? ++ledger->module_count
               : 0;
}

/* --- Opening. */

static size_t choose_size(uint64_t wanted, uint64_t sample_bytes) {
    uint64_t size = wanted ?: sample_bytes <= MAX_DENSE_SAMPLE_BYTES ? DENSE_BYTES : SPARSE_BYTES;
    size = size < MIN_BYTES ? MIN_BYTES : size < MAX_LEDGER_BYTES ? size : MAX_LEDGER_BYTES;
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        size = limit.rlim_cur;
    /* Most of a limited address space is for the program. */
    if (getrlimit(RLIMIT_AS, &limit) == 0 && size > limit.rlim_cur / 16)
        size = limit.rlim_cur / 16;
    return size / PAGE_BYTES * PAGE_BYTES;
}

static struct ledger_timeline *timeline_of(const struct ledger *ledger) {
    return (struct ledger_timeline *)(ledger->header + 1);
}

void ledger_save_header(struct ledger *ledger) {
    const struct ledger_header *header = ledger->header;
    if (!header)
        return;
    const struct change changes[] = {{&header->process_id, header->accounts},
                                     {header->program, header + 1}};
    ledger_file_save(&ledger->file, changes, ARRAY_SIZE(changes));
}

/* Saves the new records, and what a sample changes. `slot` may be NULL. */
static bool save_sample(struct ledger *ledger, uint32_t stack, const struct timeline_slot *slot) {
    const struct ledger_header *header = ledger->header;
    const struct ledger_stack *record = record_at(ledger, stack);
    const struct ledger_timeline *timeline = timeline_of(ledger);
    bool has_grown = ledger->saved < ledger->used;
    const struct change changes[] = {
        {ledger->file.memory + ledger->saved, ledger->file.memory + ledger->used},
        {&header->used_bytes, &header->used_bytes + has_grown},
        {record, record + 1},
        {&header->coverage, header->program},
        ledger->has_new_timeline ? (struct change){timeline, timeline + 1}
        : slot                   ? (struct change){slot, slot + 1}
                                 : (struct change){timeline, timeline},
    };
    ledger->saved = ledger->used;
    ledger->has_new_timeline = false;
    return ledger_file_save(&ledger->file, changes, ARRAY_SIZE(changes));
}

static bool begin(struct ledger *ledger, int fd, const struct ledger_header *header) {
    if (ledger->capacity < MIN_BYTES || !ledger_file_open(&ledger->file, fd, ledger->capacity) ||
        !ledger_file_back(&ledger->file, MIN_BYTES))
        return false;
    ledger->header = memcpy(ledger->file.memory, header, sizeof(*header));
    for (int account = 0; account < ACCOUNT_COUNT; account++) {
        ledger->spare_stacks[account] = ledger_find_stack(ledger, account, NULL, 0);
        if (!ledger->spare_stacks[account])
            return false;
    }
    timeline_of(ledger)->slot_ns = ledger->slot_ns;
    ledger->has_new_timeline = true;
    return save_sample(ledger, ledger->spare_stacks[0], NULL);
}

int ledger_open(struct ledger *ledger, const char *session, const struct ledger_header *header,
                uint64_t max_bytes, int64_t now_ns) {
    memset(ledger, 0, sizeof(*ledger));
    AUTO(fd) int fd = ledger_create(session, header, ledger->file.path);
    if (fd < 0)
        return fd;
    ledger->capacity = choose_size(max_bytes, header->sample_bytes);
    ledger->used = ledger->saved = LEDGER_RECORDS_OFFSET;
    ledger->start_ns = now_ns;
    ledger->slot_ns = NS_PER_MS;
    if (begin(ledger, fd, header))
        return 0;
    ledger_cleanup(ledger);
    /* What is left names the process, and says that it had no room. */
    struct ledger_header rest = *header;
    rest.flags |= LEDGER_HAS_NO_ROOM;
    rest.ending = ENDING_UNKNOWN;
    return pwrite(fd, &rest, sizeof(rest), 0) < 0 ? negative_errno() : -ENOSPC;
}

void ledger_cleanup(struct ledger *ledger) {
    ledger_file_cleanup(&ledger->file);
    pages_free(ledger->index, ledger->index_size * sizeof(*ledger->index));
    memset(ledger, 0, sizeof(*ledger));
}

/* --- Amounts. */

static void widen_slots(struct ledger *ledger) {
    struct ledger_timeline *timeline = timeline_of(ledger);
    for (size_t i = 0; i < TIMELINE_SLOTS / 2; i++) {
        for (size_t account = 0; account < 2; account++) {
            struct timeline_slot a = timeline->slots[2 * i][account];
            struct timeline_slot b = timeline->slots[2 * i + 1][account];
            timeline->slots[i][account] =
                (struct timeline_slot){a.most > b.most ? a.most : b.most, b.last ?: a.last};
        }
    }
    memset(timeline->slots[TIMELINE_SLOTS / 2], 0, sizeof(timeline->slots) / 2);
    timeline->slot_ns = ledger->slot_ns *= 2;
    ledger->has_new_timeline = true;
}

uint64_t ledger_touch(struct ledger *ledger, int64_t now_ns) {
    uint64_t ns = now_ns > ledger->start_ns ? (uint64_t)(now_ns - ledger->start_ns) : 0;
    if (ns > ledger->header->latest_ns)
        ledger->header->latest_ns = ns;
    while (ns / TIMELINE_SLOTS >= ledger->slot_ns)
        widen_slots(ledger);
    return ns;
}

static struct amount amount_of(const struct block *block) {
    double p = block->probability;
    double bytes = (double)block->bytes;
    return p > 0 ? (struct amount){block->bytes, (uint64_t)llround(COUNT_UNIT / p),
                                   bytes * bytes * (1 - p)}
                 : (struct amount){.bytes = block->bytes};
}

static void add(struct amount *sum, struct amount amount) {
    sum->bytes += amount.bytes;
    sum->count += amount.count;
    sum->variance += amount.variance;
}

/* Returns the slot of the timeline that it has changed. */
static const struct timeline_slot *change(struct ledger *ledger, enum account account,
                                          uint32_t stack, struct amount amount, int64_t now_ns) {
    struct tally *total = &ledger->header->accounts[account].total;
    struct tally *tally = &((struct ledger_stack *)record_at(ledger, stack))->tally;
    if (tally->peak_epoch != total->peak_epoch) {
        tally->peak = tally->retained;
        __atomic_store_n(&tally->peak_epoch, total->peak_epoch, __ATOMIC_RELEASE);
    }
    add(&tally->retained, amount);
    add(&total->retained, amount);
    uint64_t ns = ledger_touch(ledger, now_ns);
    if (total->retained.bytes > total->peak.bytes) {
        total->peak = total->retained;
        total->peak_epoch++;
        ledger->header->accounts[account].peak_ns = ns;
    }
    struct timeline_slot *slot = &timeline_of(ledger)->slots[ns / ledger->slot_ns][account];
    slot->last = total->retained.bytes + 1;
    slot->most = slot->most > slot->last ? slot->most : slot->last;
    return slot;
}

void ledger_count_allocation(struct ledger *ledger, enum account account, const struct block *block,
                             int64_t now_ns) {
    struct amount amount = amount_of(block);
    add(&((struct ledger_stack *)record_at(ledger, block->stack))->tally.allocated, amount);
    add(&ledger->header->accounts[account].total.allocated, amount);
    const struct timeline_slot *slot =
        account == ACCOUNT_REFUSED ? NULL : change(ledger, account, block->stack, amount, now_ns);
    save_sample(ledger, block->stack, slot);
}

void ledger_count_free(struct ledger *ledger, enum account account, const struct block *block,
                       bool ends_life, int64_t now_ns) {
    struct amount amount = amount_of(block);
    const struct timeline_slot *slot =
        change(ledger, account, block->stack,
               (struct amount){-amount.bytes, -amount.count, -amount.variance}, now_ns);
    size_t bucket = 0;
    for (int64_t bound = FIRST_LIFETIME_NS;
         bucket < LIFETIME_COUNT - 1 && now_ns - block->born_ns >= bound; bound *= 10)
        bucket++;
    if (ends_life)
        ((struct ledger_stack *)record_at(ledger, block->stack))->lifetimes[bucket] += amount.count;
    save_sample(ledger, block->stack, slot);
}
