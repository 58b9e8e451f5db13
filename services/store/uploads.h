/* Streamed uploads by their names, so that one that broke off can go on. They live in one replica's
 * memory: on any other, or once forgotten, the client starts again. */
#pragma once

#include "services/store/cas.h"

struct uploads;
struct uploads *uploads_new(void);
void uploads_free(struct uploads *uploads);

/* Forgets those that have been left alone for long, or all that nobody is writing to. */
void uploads_sweep(struct uploads *uploads, bool takes_all);
/* The plain bytes that it has so far. One that has failed or is not known has none. */
uint64_t uploads_progress(struct uploads *uploads, const char *name);

/* Belongs to one thread from its taking until upload_free. */
struct upload;
/* At offset 0 it is a new one. Returns -EINVAL for another offset than it has reached, and -EBUSY
 * while another stream has it. */
int upload_take(struct uploads *uploads, const struct instance *instance, const char *name,
                const struct blob_id *id, uint64_t offset, struct upload **ret, struct error *err);
/* It can be taken again, unless it has failed or been committed. Accepts NULL. */
void upload_free(struct upload *upload);
DEFINE_AUTO(upload)

/* Returns -EEXIST if another upload has stored the blob meanwhile. */
int upload_add(struct upload *upload, struct span bytes, bool is_compressed, struct error *err);
int upload_commit(struct upload *upload, struct error *err);
uint64_t upload_size(const struct upload *upload);
