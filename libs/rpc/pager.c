#include "libs/rpc/pager.h"

enum {
    PAGE_BYTES = 1 << 20,
};

int pager_flush(struct pager *pager) {
    char *response = (char *)pager->response;
    if (pager->field) {
        memcpy(response + pager->field->offset, &pager->rows.items, sizeof(void *));
        memcpy(response + pager->field->quantifier_offset, &pager->rows.count, sizeof(size_t));
    }
    int r = rpc_call_send(pager->call, pager->response, pager->err);
    protobuf_c_message_init(pager->response->descriptor, response);
    arena_cleanup(&pager->arena);
    pager->rows.count = pager->bytes = 0;
    return r;
}

static int add(struct pager *pager, const ProtobufCFieldDescriptor *field,
               const ProtobufCMessage *row) {
    bool is_full = pager->bytes >= PAGE_BYTES || pager->rows.count == pager->max_rows;
    int r = pager->rows.count > 0 && (field != pager->field || is_full) ? pager_flush(pager) : 0;
    pager->field = field;
    void *copy = arena_new_array(&pager->arena, 1, row->descriptor->sizeof_message);
    if (r < 0 || !copy)
        return r ?: -ENOMEM;
    pager->bytes += protobuf_c_message_get_packed_size(row);
    return vector_push(&pager->rows, memcpy(copy, row, row->descriptor->sizeof_message));
}

int pager_add(struct pager *pager, const ProtobufCMessage *row) {
    const ProtobufCFieldDescriptor *field = pager->field;
    if (!field || field->descriptor != row->descriptor)
        for (field = pager->response->descriptor->fields;
             field->descriptor != row->descriptor || field->label != PROTOBUF_C_LABEL_REPEATED;)
            field++;
    return add(pager, field, row);
}

int pager_add_to(struct pager *pager, const char *field, const ProtobufCMessage *row) {
    return add(pager,
               protobuf_c_message_descriptor_get_field_by_name(pager->response->descriptor, field),
               row);
}

void pager_cleanup(struct pager *pager) {
    arena_cleanup(&pager->arena);
    vector_cleanup(&pager->rows);
}
