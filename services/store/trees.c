#include "services/store/trees.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "libs/base/arena.h"

enum {
    WIRE_TYPE_BITS = 3,
    WIRE_TYPE_SIZED = 2,
    TREE_ROOT_FIELD = 1,
    TREE_CHILDREN_FIELD = 2,
};

struct known {
    struct blob_id id;
    UT_hash_handle hh; /* its list is the queue */
};

struct walk {
    const struct instance *instance;
    struct claim claim;
    struct arena arena;
    struct known *known;
};

static void walk_cleanup(struct walk *walk) {
    HASH_CLEAR(hh, walk->known);
    arena_cleanup(&walk->arena);
    claim_cleanup(&walk->claim);
}

static int enqueue(struct walk *walk, const struct blob_id *id) {
    struct known *known;
    HASH_FIND(hh, walk->known, id, sizeof(*id), known);
    if (known)
        return 0;
    if (claim_add(&walk->claim, sizeof(*known)) < 0 ||
        !(known = arena_new_array(&walk->arena, 1, sizeof(*known))))
        return -ENOBUFS;
    known->id = *id;
    HASH_ADD(hh, walk->known, id, sizeof(*id), known);
    return known->hh.tbl ? 0 : -ENOMEM;
}

static int visit_blob(struct walk *walk, const struct blob_id *id, tree_visitor *visit,
                      void *context, struct error *err) {
    AUTO(blob_reader) struct blob_reader *reader = NULL;
    AUTO(claim) struct claim claim = {.quota = walk->claim.quota};
    AUTO(rpc_message) RE(Directory) *directory = NULL;
    int r = cas_open(walk->instance, id, &reader, err);
    if (r == 0)
        r = store_read_message(reader, 0, id->size, RE_DESCRIPTOR(directory), &claim,
                               (ProtobufCMessage **)&directory, err);
    if (r < 0 && r != -ENOENT && r != -EBADMSG)
        return r;
    r = visit(context, id, directory, err);
    for (size_t i = 0; directory && i < directory->n_directories && r >= 0; i++) {
        struct blob_id child;
        r = blob_id_parse(directory->directories[i]->digest, &child, err) ?: enqueue(walk, &child);
    }
    return r;
}

int tree_walk_blobs(const struct instance *instance, const struct blob_id *root,
                    tree_visitor *visit, void *context, struct error *err) {
    AUTO(walk) struct walk walk = {instance, .claim = {.quota = instance->quota}};
    int r = enqueue(&walk, root);
    for (const struct known *next = walk.known; next && r >= 0; next = next->hh.next)
        r = visit_blob(&walk, &next->id, visit, context, err);
    return r;
}

/* Moves `*offset` past the head of the field there, and gives the size of what follows. Returns
 * whether that is a Directory. */
static int read_field_head(struct blob_reader *reader, uint64_t *offset, uint64_t *ret_size,
                           struct error *err) {
    uint8_t head[20];
    size_t size = reader->size - *offset < sizeof(head) ? reader->size - *offset : sizeof(head);
    int r = reader->read(reader, *offset, head, size, err);
    if (r < 0)
        return r;
    struct cursor in = cursor_over((struct span){head, size});
    uint64_t tag = cursor_number(&in);
    *ret_size = cursor_number(&in);
    *offset += size - in.rest.size;
    if (in.failed || tag % (1 << WIRE_TYPE_BITS) != WIRE_TYPE_SIZED ||
        *ret_size > reader->size - *offset)
        return error_set(err, -EINVAL, "a blob that should be a Tree is none");
    return tag >> WIRE_TYPE_BITS == TREE_ROOT_FIELD || tag >> WIRE_TYPE_BITS == TREE_CHILDREN_FIELD;
}

int tree_walk_message(const struct instance *instance, const struct blob_id *tree,
                      tree_visitor *visit, void *context, struct error *err) {
    AUTO(blob_reader) struct blob_reader *reader = NULL;
    int r = cas_open(instance, tree, &reader, err);
    for (uint64_t offset = 0, size = 0; r >= 0 && offset < tree->size; offset += size) {
        AUTO(claim) struct claim claim = {.quota = instance->quota};
        AUTO(rpc_message) RE(Directory) *directory = NULL;
        if ((r = read_field_head(reader, &offset, &size, err)) > 0)
            r = store_read_message(reader, offset, size, RE_DESCRIPTOR(directory), &claim,
                                   (ProtobufCMessage **)&directory, err)
                    ?: visit(context, tree, directory, err);
    }
    return r == -ENOENT || r == -EBADMSG ? visit(context, tree, NULL, err) : r;
}
