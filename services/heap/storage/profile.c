#include "services/heap/storage/profile.h"

#include "libs/base/mask.h"
#include "libs/base/utf8.h"
#include "libs/rpc/message.h"

enum {
    MAX_UNSEEN_PROGRAMS = 8,
    MAX_SUMMARY_BYTES = 6 * 1024,
    MAX_PROCESS_BYTES = 16 * 1024,
};

#define MAX_UNPACKED_BYTES (UINT64_C(2) << 30)

void profile_cleanup(struct profile *profile) {
    vector_cleanup(&profile->processes);
    arena_cleanup(&profile->arena);
    rpc_message_cleanup(&profile->unpacked);
    memset(profile, 0, sizeof(*profile));
}

static int name_unseen(struct profile *profile, const HEAP(Process) * process) {
    HEAP(Profile) *summary = profile->summary;
    const char *whole = *process->program ? path_basename(process->program) : "[unknown]";
    char name[NAME_MAX + 1];
    snprintf(name, sizeof(name), "%s", whole);
    utf8_repair(name);
    summary->unseen_count++;
    for (size_t i = 0; i < summary->n_unseen_programs; i++)
        if (strcmp(summary->unseen_programs[i], name) == 0)
            return 0;
    if (summary->n_unseen_programs == MAX_UNSEEN_PROGRAMS)
        return 0;
    char *copy = arena_strdup(&profile->arena, name);
    return copy ? summary->unseen_programs[summary->n_unseen_programs++] = copy, 0 : -ENOMEM;
}

int profile_sum_up(struct profile *profile) {
    const HEAP(Profile) *old = profile->summary;
    HEAP(Profile) *summary = arena_new_array(&profile->arena, 1, sizeof(*summary));
    char **programs = arena_new_array(&profile->arena, MAX_UNSEEN_PROGRAMS, sizeof(*programs));
    if (!summary || !programs)
        return -ENOMEM;
    *summary = (HEAP(Profile))HEAP_INIT(PROFILE);
    summary->id = profile->id.text;
    summary->command = *old->command || profile->processes.count == 0
                           ? old->command
                           : profile->processes.items[0]->command;
    summary->host = old->host;
    summary->run_id = old->run_id;
    summary->is_live = old->is_live;
    summary->start_unix_ns = old->start_unix_ns;
    summary->unseen_programs = programs;
    summary->process_count = (uint32_t)profile->processes.count;
    profile->summary = summary;
    int r = 0;
    for (size_t i = 0; i < profile->processes.count && r == 0; i++) {
        const HEAP(Process) *process = profile->processes.items[i];
        uint64_t end = sum_of((uint64_t)process->start_unix_ns, process->duration_ns);
        if (end > (uint64_t)summary->start_unix_ns + summary->duration_ns)
            summary->duration_ns = end - (uint64_t)summary->start_unix_ns;
        summary->killed_count += process->state == HEAP_ENUM(STATE, KILLED);
        summary->allocated_bytes = sum_of(summary->allocated_bytes, process->allocated_bytes);
        summary->retained_bytes = sum_of(summary->retained_bytes, process->retained_bytes);
        summary->refused_count = sum_of(summary->refused_count, process->refused_count);
        if (process->peak_bytes > summary->peak_bytes)
            summary->peak_bytes = process->peak_bytes;
        r = process->coverage == HEAP_ENUM(COVERAGE, FULL) ? 0 : name_unseen(profile, process);
    }
    return r;
}

int profile_encode(const HEAP(Profile) * summary, HEAP(Process) * *processes, size_t count,
                   struct buffer *out) {
    HEAP(TopResponse) message = HEAP_INIT(TOP_RESPONSE);
    message.profile = (HEAP(Profile) *)summary;
    message.processes = processes;
    message.n_processes = count;
    AUTO(buffer) struct buffer plain = {0};
    rpc_message_pack(&message.base, &plain);
    return plain.failed ? -ENOMEM : object_pack(buffer_span(&plain), out);
}

/* Its strings, and those in its lists. The empty one is a constant, and has nothing to repair. */
static void repair_texts(ProtobufCMessage *message) {
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        char **texts = (char **)((char *)message + field->offset);
        size_t count = field->type == PROTOBUF_C_TYPE_STRING;
        if (count && field->label == PROTOBUF_C_LABEL_REPEATED) {
            memcpy(&count, (char *)message + field->quantifier_offset, sizeof(count));
            texts = *(char ***)texts;
        }
        for (size_t at = 0; at < count; at++)
            if (*texts[at])
                utf8_repair(texts[at]);
    }
}

static bool is_valid(const HEAP(Process) * process, const char *previous_id) {
    return time_id_is_valid(process->id) && strcmp(process->id, previous_id) > 0 &&
           process->n_timeline + process->n_stacks + process->n_mapped_stacks +
                   process->n_refused_stacks ==
               0 &&
           !process->is_continuation &&
           protobuf_c_message_get_packed_size(&process->base) <= MAX_PROCESS_BYTES;
}

int profile_decode(struct span object, struct profile *profile, struct error *err) {
    AUTO(buffer) struct buffer plain = {0};
    struct claim claim = {.quota = &(struct quota){.max_bytes = MAX_UNPACKED_BYTES}};
    int r =
        object_unpack(object, &plain, err)
            ?: rpc_message_unpack(&kiln__heap__v1__top_response__descriptor, buffer_span(&plain),
                                  &claim, (ProtobufCMessage **)&profile->unpacked);
    if (r < 0 && r != -EINVAL)
        return r;
    const HEAP(TopResponse) *message = profile->unpacked;
    bool ok = r == 0 && message->profile && time_id_is_valid(message->profile->id) &&
              protobuf_c_message_get_packed_size(&message->profile->base) <= MAX_SUMMARY_BYTES &&
              message->n_processes <= MAX_PROCESSES;
    for (size_t i = 0; ok && i < message->n_processes && r == 0; i++) {
        ok = is_valid(message->processes[i], i ? message->processes[i - 1]->id : "");
        repair_texts(&message->processes[i]->base);
        /* Earlier releases stored commands as they came. */
        mask_in_place(NULL, NULL, message->processes[i]->command);
        r = vector_push(&profile->processes, message->processes[i]);
    }
    if (!ok)
        return error_set(err, -EBADMSG, "its list of processes is damaged");
    profile->summary = message->profile;
    repair_texts(&profile->summary->base);
    mask_in_place(NULL, NULL, profile->summary->command);
    memcpy(profile->id.text, profile->summary->id, sizeof(profile->id.text));
    return r;
}
