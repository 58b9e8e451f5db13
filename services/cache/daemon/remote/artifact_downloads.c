#include "services/cache/daemon/remote/artifact_downloads.h"

#include "libs/base/file.h"

enum {
    /* A batch may have more small ones than the daemon may have descriptors. */
    MAX_BYTES_IN_MEMORY = 256 << 10,
};

struct download {
    struct artifact artifact;
    const atomic_bool *stop;
    struct buffer bytes;
    struct staged_file file;
};

void artifact_downloads_cleanup(struct artifact_downloads *downloads) {
    VECTOR_EACH (blob, &downloads->blobs) {
        struct download *download = blob->context;
        buffer_cleanup(&download->bytes);
        staged_file_cleanup(&download->file);
        free(download);
    }
    vector_cleanup(&downloads->blobs);
}

uint64_t artifacts_total_size(const struct artifact *artifacts, size_t count) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (artifacts[i].size > INT64_MAX / MAX_ARTIFACTS)
            return INT64_MAX;
        bytes += artifacts[i].size;
    }
    return bytes;
}

static bool is_in_memory(const struct download *download) {
    return download->artifact.size <= MAX_BYTES_IN_MEMORY;
}

/* The local disk's errors must not pass for the remote's. */
static int write_piece(void *context, struct span piece) {
    struct download *download = context;
    if (download->stop && *download->stop)
        return -ECANCELED;
    int r = is_in_memory(download) ? buffer_sink(&download->bytes, piece)
                                   : fd_write_all(download->file.fd, piece);
    return r < 0 ? -ENOSPC : 0;
}

int artifact_downloads_add(struct artifact_downloads *downloads, const struct artifact *artifact) {
    struct blob_id id = {artifact->digest, artifact->size};
    VECTOR_EACH (blob, &downloads->blobs) {
        if (blob_id_equal(&blob->id, &id))
            return 0;
    }
    if (artifact->size > INT64_MAX / MAX_ARTIFACTS ||
        !local_store_has_room(downloads->store, downloads->bytes + artifact->size))
        return -ENOSPC;
    struct download *download = calloc(1, sizeof(*download));
    if (!download || vector_add(&downloads->blobs, id, .sink = write_piece, download) < 0) {
        free(download);
        return -ENOMEM;
    }
    download->artifact = *artifact;
    download->stop = downloads->stop;
    downloads->bytes += artifact->size;
    if (is_in_memory(download) ||
        local_store_stage_artifact(downloads->store, &download->file) >= 0)
        return 0;
    free(download);
    downloads->blobs.count--;
    return -ENOSPC;
}

static int commit(const struct artifact_downloads *downloads, struct download *download,
                  struct error *err) {
    const struct artifact *artifact = &download->artifact;
    struct staged_file *file = &download->file;
    if (is_in_memory(download) && (local_store_stage_artifact(downloads->store, file) < 0 ||
                                   fd_write_all(file->fd, buffer_span(&download->bytes)) < 0))
        return -ENOSPC;
    if (!artifact_is_in(artifact, file->fd))
        return error_set(err, -EBADMSG, "an entry has the wrong checksum for its output");
    metadata_cache_add_product(downloads->validator->metadata, file->fd, artifact);
    return local_store_commit_artifact(downloads->store, file, artifact) < 0 ? -ENOSPC : 0;
}

int artifact_downloads_commit(struct artifact_downloads *downloads, uint64_t *bytes,
                              struct error *err) {
    int result = 0;
    VECTOR_EACH (blob, &downloads->blobs) {
        struct download *download = blob->context;
        int r = blob->result < 0 ? blob->result : commit(downloads, download, err);
        staged_file_cleanup(&download->file);
        *bytes += r < 0 ? 0 : blob->id.size;
        result = result < 0 ? result : r;
    }
    return result;
}
