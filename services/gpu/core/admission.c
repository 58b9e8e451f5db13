#include "services/gpu/core/admission.h"

#include <stdio.h>
#include <sys/param.h>
#include <utlist.h>

#include "libs/base/lock.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"

static struct ticket *find(const struct admission *admission, const char *name) {
    struct ticket *ticket = admission->tickets;
    while (ticket && strcmp(ticket->name.text, name) != 0)
        ticket = ticket->next;
    return ticket;
}

static int check_name(const char *name, struct error *err) {
    const size_t length = sizeof(struct secret) - 1;
    if (*name && !text_is_hex(name, length, length))
        return error_set(err, -EINVAL, "a reservation's name has %zu hexadecimal digits", length);
    return 0;
}

int admission_join(struct admission *admission, struct kiln_gpu *gpu, uint64_t bytes,
                   const char *label, const char *name, struct ticket **ret, struct error *err) {
    uint64_t budget = kiln_gpu_quota_usage(gpu, NULL).max_bytes;
    if (bytes == 0)
        return error_set(err, -EINVAL, "a reservation has at least one byte");
    if (bytes > budget)
        return error_set(err, -ENOBUFS, "%s can never be free: the budget of %s is %s",
                         quantity_of_bytes(bytes).text, kiln_gpu_device_of(gpu)->name,
                         quantity_of_bytes(budget).text);
    if (check_name(name, err) < 0)
        return -EINVAL;
    HOLD(&admission->lock);
    if (find(admission, name))
        return error_set(err, -EEXIST, "there is a reservation of that name");
    struct ticket *ticket = malloc(sizeof(*ticket));
    if (!ticket)
        return -ENOMEM;
    *ticket = (struct ticket){.admission = admission,
                              .info = {.bytes = bytes, .since_ns = clock_monotonic_ns()}};
    snprintf(ticket->info.label, sizeof(ticket->info.label), "%s", label);
    utf8_repair(ticket->info.label);
    if (*name)
        memcpy(ticket->name.text, name, sizeof(ticket->name.text));
    else
        ticket->name = secret_new();
    DL_APPEND(admission->tickets, ticket);
    *ret = ticket;
    return 0;
}

void ticket_free(struct ticket *ticket) {
    if (!ticket)
        return;
    HOLD(&ticket->admission->lock);
    DL_DELETE(ticket->admission->tickets, ticket);
    kiln_gpu_quota_release(ticket->quota);
    free(ticket);
}

uint32_t ticket_try(struct ticket *ticket, struct kiln_gpu *gpu, struct blobs *blobs) {
    struct admission *admission = ticket->admission;
    HOLD(&admission->lock);
    /* One that pins keep out waits for an operator, and the line need not wait with it. */
    uint64_t unpinned =
        kiln_gpu_quota_usage(gpu, NULL).max_bytes - blobs_totals(blobs).pinned_bytes;
    uint32_t ahead_count = 0;
    for (const struct ticket *earlier = admission->tickets; earlier != ticket;
         earlier = earlier->next)
        ahead_count += !earlier->info.is_admitted && earlier->info.bytes <= unpinned;
    if (ahead_count || ticket->info.is_admitted)
        return ahead_count;
    int r;
    do
        r = kiln_gpu_quota_reserve(gpu, ticket->info.bytes, &ticket->quota);
    while (blobs_make_room(blobs, gpu, r));
    if (r == 0) {
        ticket->info.is_admitted = true;
        ticket->info.since_ns = clock_monotonic_ns();
        admission->admitted_count++;
    }
    return 0;
}

int admission_new_quota(struct admission *admission, struct kiln_gpu *gpu, const char *name,
                        uint64_t max_bytes, struct kiln_gpu_quota **ret, struct error *err) {
    HOLD(&admission->lock);
    const struct ticket *ticket = find(admission, name);
    if (!ticket || !ticket->quota)
        return check_name(name, err);
    max_bytes = MIN(max_bytes, ticket->info.bytes);
    return gpu_result(kiln_gpu_quota_new(gpu, ticket->quota, max_bytes, ret), err) ?: 1;
}

int admission_list(struct admission *admission, ticket_list *list, uint64_t *ret_admitted_count) {
    HOLD(&admission->lock);
    int r = 0;
    for (const struct ticket *ticket = admission->tickets; ticket && r == 0; ticket = ticket->next)
        r = vector_push(list, ticket->info);
    *ret_admitted_count = admission->admitted_count;
    return r;
}
