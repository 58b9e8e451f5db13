#include "services/gpu/runtime/quota.h"

#include "libs/base/lock.h"
#include "libs/base/text.h"
#include "services/gpu/runtime/runtime.h"

struct kiln_gpu_quota {
    struct kiln_gpu_quota *parent;
    struct kiln_gpu_quota *budget;
    uint32_t reference_count;
    uint64_t max_bytes;
    /* The budget's lock guards these two, in all of its tree. */
    pthread_mutex_t lock;
    uint64_t used_bytes;
    /* The parent is charged with `max_bytes` already, so charges end here. */
    bool is_reserved;
};

static int quota_new(struct kiln_gpu_quota *parent, uint64_t max_bytes,
                     struct kiln_gpu_quota **ret) {
    struct kiln_gpu_quota *quota = malloc(sizeof(*quota));
    if (!quota)
        return fail_for_memory();
    *quota = (struct kiln_gpu_quota){parent, parent ? parent->budget : quota, 1, max_bytes,
                                     .lock = PTHREAD_MUTEX_INITIALIZER};
    if (parent)
        reference_take(&parent->reference_count);
    *ret = quota;
    return 0;
}

static void quota_drop(struct kiln_gpu_quota *quota) {
    while (quota && reference_drop(&quota->reference_count) == 0)
        free(MOVE_LEAVING(quota, quota->parent));
}

int quota_new_budget(uint64_t max_bytes, struct kiln_gpu_quota **ret) {
    return quota_new(NULL, max_bytes, ret);
}

int quota_resolve(struct kiln_gpu_quota *budget, struct kiln_gpu_quota **quota) {
    *quota = *quota ?: budget;
    return (*quota)->budget == budget ? 0 : fail(-EINVAL, "the quota is of another runtime");
}

uint64_t quota_max_bytes(const struct kiln_gpu_quota *quota) {
    return quota->max_bytes;
}

static struct kiln_gpu_quota *next_charged(const struct kiln_gpu_quota *quota) {
    return quota->is_reserved ? NULL : quota->parent;
}

static __thread uint64_t refused_bytes;

uint64_t quota_refused_bytes(void) {
    return refused_bytes;
}

static int refuse(const struct kiln_gpu_quota *quota, uint64_t bytes) {
    uint64_t left = quota->max_bytes - quota->used_bytes;
    refused_bytes = bytes;
    return fail(quota->parent ? -EDQUOT : -ENOBUFS,
                "the %s of %s is exhausted: %s is left, which is %s too little",
                !quota->parent       ? "budget"
                : quota->is_reserved ? "reservation"
                                     : "quota",
                quantity_of_bytes(quota->max_bytes).text, quantity_of_bytes(left).text,
                quantity_of_bytes(bytes - left).text);
}

static int take_bytes(struct kiln_gpu_quota *first, uint64_t bytes) {
    HOLD(&first->budget->lock);
    for (struct kiln_gpu_quota *quota = first; quota; quota = next_charged(quota))
        if (bytes > quota->max_bytes - quota->used_bytes)
            return refuse(quota, bytes);
    for (struct kiln_gpu_quota *quota = first; quota; quota = next_charged(quota))
        quota->used_bytes += bytes;
    return 0;
}

int quota_charge(struct kiln_gpu_quota *quota, uint64_t bytes) {
    int r = take_bytes(quota, bytes);
    if (r == 0)
        reference_take(&quota->reference_count);
    return r;
}

void quota_refund(struct kiln_gpu_quota *quota, uint64_t bytes) {
    {
        HOLD(&quota->budget->lock);
        for (struct kiln_gpu_quota *charged = quota; charged; charged = next_charged(charged))
            charged->used_bytes -= bytes;
    }
    quota_drop(quota);
}

int kiln_gpu_quota_new(struct kiln_gpu *gpu, struct kiln_gpu_quota *parent, uint64_t max_bytes,
                       struct kiln_gpu_quota **ret) {
    return quota_resolve(gpu->books->budget, &parent) ?: quota_new(parent, max_bytes, ret);
}

int kiln_gpu_quota_reserve(struct kiln_gpu *gpu, uint64_t bytes, struct kiln_gpu_quota **ret) {
    AUTO(kiln_gpu_quota) struct kiln_gpu_quota *quota = NULL;
    int r = quota_new(gpu->books->budget, bytes, &quota) ?: take_bytes(quota->parent, bytes);
    if (r < 0)
        return r;
    quota->is_reserved = true;
    *ret = MOVE(quota);
    return 0;
}

void kiln_gpu_quota_release(struct kiln_gpu_quota *quota) {
    if (quota) {
        /* What is still in use stays charged, as to any other quota. */
        HOLD(&quota->budget->lock);
        if (MOVE_LEAVING(quota->is_reserved, false))
            quota->parent->used_bytes -= quota->max_bytes - quota->used_bytes;
    }
    quota_drop(quota);
}

struct kiln_gpu_usage kiln_gpu_quota_usage(struct kiln_gpu *gpu, struct kiln_gpu_quota *quota) {
    quota = quota ?: gpu->books->budget;
    HOLD(&quota->budget->lock);
    return (struct kiln_gpu_usage){quota->max_bytes, quota->used_bytes};
}
