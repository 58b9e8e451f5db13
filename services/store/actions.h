/* The results of actions. One goes in or comes out only while every blob that it names is there,
 * those in its directories included; and each time is a use of them all. */
#pragma once

#include "services/store/store.h"

/* The caller owns the result, whose memory is added to `claim`. */
int action_get(const struct instance *instance, const struct blob_id *action, struct claim *claim,
               RE(ActionResult) **ret, struct error *err);

/* The action and its command must be there too. Returns -EBADFD for what is missing. */
int action_put(const struct instance *instance, const struct blob_id *action,
               const RE(ActionResult) *result, struct error *err);
