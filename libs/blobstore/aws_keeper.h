/* Keeps one client's credentials fresh. Private to this library, and safe for any thread.
 *
 * 1. The first request starts a search (aws_chain.h), and waits for it.
 * 2. Credentials are due five minutes before they expire, or halfway if they last less than ten.
 *    A request that finds them due starts a search, and goes on with the old ones meanwhile. So
 *    no request waits while the client is in use, and a client that is idle asks nobody.
 * 3. A server may refuse them sooner, as when its clock is ahead. The request then says so, and
 *    waits for others.
 *
 * The search has a thread of its own, since it can take longer than a request's deadline. */
#pragma once

#include "libs/blobstore/aws_credentials.h"

struct aws_keeper;
/* `environment` must outlive it. */
int aws_keeper_new(struct span environment, struct aws_keeper **ret);
/* Accepts NULL. */
void aws_keeper_free(struct aws_keeper *keeper);

/* Asked now and then during a wait, which a negative result ends. */
typedef int aws_patience(const void *context, struct error *err);

/* Gives a copy. `refused` is NULL, or credentials that the server has just refused: the result is
 * the same again if there are no others. Returns -ENOKEY if there have never been any and the
 * settings are to blame, and -EAGAIN if their source has failed otherwise. */
int aws_keeper_get(struct aws_keeper *keeper, const struct aws_credentials *refused,
                   aws_patience *patience, const void *context, struct aws_credentials *ret,
                   struct error *err);
