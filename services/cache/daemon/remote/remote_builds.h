/* The runs of `kiln build` that use one shared store: each one's prefetch (prefetch.h), and at its
 * end its list (list_publisher.h) and its figures. Safe for any thread. */
#pragma once

#include "services/cache/daemon/remote/build_entries.h"
#include "services/cache/daemon/remote/uploader.h"

struct remote_builds;
/* What the options point to, and the uploader, must outlive the calls. */
int remote_builds_new(const struct uploader_options *options, struct uploader *uploader,
                      struct remote_builds **ret);
/* After the uploader has been freed, and the remote aborted. Accepts NULL. */
void remote_builds_free(struct remote_builds *builds);

int remote_builds_begin(struct remote_builds *builds, const struct build_notice *notice,
                        struct error *err);
void remote_builds_end(struct remote_builds *builds, const char *directory, bool publishes);
/* Whether one is under way. It also frees those that are over. */
bool remote_builds_are_busy(struct remote_builds *builds);

/* Returns NULL unless the query is of such a build. AUTO(build_entries_loan) gives them back. */
struct build_entries *remote_builds_borrow(struct remote_builds *builds, const struct query *query);
void build_entries_loan_cleanup(struct build_entries **entries);
