#include "services/heap/storage/archive.h"

static int write_field(const struct buffer *object, span_sink *sink, void *context) {
    uint8_t size[MAX_NUMBER_BYTES];
    return sink(context, (struct span){size, (size_t)(number_encode(size, object->size) - size)})
               ?: sink(context, buffer_span(object));
}

int archive_write(struct profiles *profiles, struct profile *profile, span_sink *sink,
                  void *context, struct error *err) {
    AUTO(buffer) struct buffer object = {0};
    int r = sink(context, span_of_text(ARCHIVE_MAGIC));
    for (size_t i = 0; i < profile->processes.count && r == 0; i++) {
        HEAP(Process) *process = profile->processes.items[i];
        AUTO(stacks) struct stacks stacks = {0};
        r = profiles_load(profiles, profile, process, &stacks, err);
        /* A copy does not run on. */
        if (process->state == HEAP_ENUM(STATE, RUNNING))
            process->state = HEAP_ENUM(STATE, DETACHED);
        object.size = 0;
        if (r == 0 && (process->stack_count = stacks.stacks.count) > 0)
            r = stacks_encode(&stacks, &object) ?: write_field(&object, sink, context);
    }
    if (r < 0 || (r = profile_sum_up(profile)) < 0)
        return r;
    profile->summary->is_live = false;
    object.size = 0;
    return profile_encode(profile->summary, profile->processes.items, profile->processes.count,
                          &object)
               ?: write_field(&object, sink, context);
}

static struct cursor open_fields(struct span archive) {
    return cursor_at(archive, strlen(ARCHIVE_MAGIC));
}

static int check(struct span archive, struct profile *ret, struct error *err) {
    struct cursor in = open_fields(archive);
    struct span last = {0};
    while (!in.failed && in.rest.size > 0)
        last = cursor_sized(&in);
    if (in.failed || !last.data)
        return error_set(err, -EINVAL, "it is cut short");
    int r = profile_decode(last, ret, err);
    in = open_fields(archive);
    for (size_t i = 0; r == 0 && i < ret->processes.count; i++) {
        AUTO(stacks) struct stacks stacks = {0};
        if (ret->processes.items[i]->stack_count > 0)
            r = stacks_decode(cursor_sized(&in), &stacks, err);
    }
    return r ?: cursor_sized(&in).data == last.data ? 0 : error_set(err, -EINVAL, "it is damaged");
}

int archive_check(struct span archive, struct profile *ret, struct error *err) {
    size_t last = strlen(ARCHIVE_MAGIC) - 1;
    struct cursor in = cursor_over(archive);
    if (!span_equal(cursor_take(&in, last), (struct span){ARCHIVE_MAGIC, last}))
        return error_set(err, -EINVAL, "it is no file of `kiln heap export --format kiln`");
    uint64_t version = cursor_fixed(&in, 1);
    if (!in.failed && version != (uint64_t)ARCHIVE_MAGIC[last])
        return error_set(err, -EBADFD, "it has the format %d, which takes a later version of Kiln",
                         (int)version);
    int r = check(archive, ret, err);
    return r == -EBADMSG ? -EINVAL : r;
}

int archive_store(struct profiles *profiles, struct span archive, struct profile *profile,
                  struct error *err) {
    AUTO(profile) struct profile old = {0};
    if (profiles_open(profiles, profile->id.text, false, &old, NULL) == 0)
        return 1;
    profile->summary->is_live = false;
    profile->summary->size_bytes = 0;
    /* The processes first, since they lead a sweep to the stacks of an import that was killed. */
    int r = profiles_put_processes(profiles, profile, err);
    struct cursor in = open_fields(archive);
    for (size_t i = 0; r == 0 && i < profile->processes.count; i++)
        if (profile->processes.items[i]->stack_count > 0)
            r = profiles_put_stacks(profiles, profile, profile->processes.items[i],
                                    cursor_sized(&in), err);
    r = r ?: profiles_put_summary(profiles, profile, err);
    counter_add(&profiles->counters.imported_profile_count, r == 0);
    return r;
}
