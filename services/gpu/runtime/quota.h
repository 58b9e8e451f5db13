/* A tree of limits on bytes. Its root is the budget. Safe for any thread. */
#pragma once

#include "services/gpu/runtime/failure.h"

int quota_new_budget(uint64_t max_bytes, struct kiln_gpu_quota **ret);
/* A NULL `*quota` becomes the budget. Refuses one of another budget. */
int quota_resolve(struct kiln_gpu_quota *budget, struct kiln_gpu_quota **quota);
uint64_t quota_max_bytes(const struct kiln_gpu_quota *quota);

/* A charge keeps the quota alive until its refund. Returns -ENOBUFS or -EDQUOT. */
int quota_charge(struct kiln_gpu_quota *quota, uint64_t bytes);
/* The size of the charge, or reservation, that this thread was last refused. */
uint64_t quota_refused_bytes(void);
void quota_refund(struct kiln_gpu_quota *quota, uint64_t bytes);
