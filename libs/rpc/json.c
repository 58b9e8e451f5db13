#include "libs/rpc/json.h"

#include <math.h>
#include <openssl/evp.h>
#include <stdbool.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/utf8.h"

static json_t *real_to_json(double value) {
    if (isfinite(value))
        return json_real(value);
    return json_string(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
}

static json_t *text_to_json(const char *text) {
    AUTO(memory) char *copy = strdup(text ? text : "");
    if (!copy)
        return NULL;
    utf8_repair(copy);
    return json_string(copy);
}

static json_t *bytes_to_json(ProtobufCBinaryData bytes) {
    AUTO(memory) unsigned char *text = malloc((bytes.len + 2) / 3 * 4 + 1);
    if (!text)
        return NULL;
    EVP_EncodeBlock(text, bytes.data, (int)bytes.len);
    return json_string((const char *)text);
}

static json_t *enum_to_json(const ProtobufCEnumDescriptor *type, int value) {
    const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(type, value);
    return known ? json_string(known->name) : json_integer(value);
}

static json_t *unsigned_to_json(uint64_t value) {
    return value > INT64_MAX ? json_real((double)value) : json_integer((json_int_t)value);
}

/* The value at `index` of the array `values`; a single field is an array of one. */
static json_t *value_to_json(const ProtobufCFieldDescriptor *field, const void *values,
                             size_t index) {
#define VALUE(type) (((type const *)values)[index])
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SFIXED32:
        return json_integer(VALUE(int32_t));
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
        return json_integer(VALUE(int64_t));
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FIXED32:
        return json_integer(VALUE(uint32_t));
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        return unsigned_to_json(VALUE(uint64_t));
    case PROTOBUF_C_TYPE_FLOAT:
        return real_to_json(VALUE(float));
    case PROTOBUF_C_TYPE_DOUBLE:
        return real_to_json(VALUE(double));
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(VALUE(protobuf_c_boolean));
    case PROTOBUF_C_TYPE_ENUM:
        return enum_to_json(field->descriptor, VALUE(int));
    case PROTOBUF_C_TYPE_STRING:
        return text_to_json(VALUE(char *));
    case PROTOBUF_C_TYPE_BYTES:
        return bytes_to_json(VALUE(ProtobufCBinaryData));
    case PROTOBUF_C_TYPE_MESSAGE:
        return VALUE(void *) ? rpc_message_to_json(VALUE(void *)) : json_null();
    }
    return NULL;
#undef VALUE
}

static json_t *field_to_json(const ProtobufCFieldDescriptor *field, const char *message) {
    const void *member = message + field->offset;
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return value_to_json(field, member, 0);
    size_t count = *(const size_t *)(message + field->quantifier_offset);
    json_auto_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(array, value_to_json(field, *(void *const *)member, i)) < 0)
            return NULL;
    return MOVE(array);
}

json_t *rpc_message_to_json(const ProtobufCMessage *message) {
    const char *base = (const char *)message;
    json_auto_t *object = json_object();
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) &&
            *(const uint32_t *)(base + field->quantifier_offset) != field->id)
            continue;
        if (json_object_set_new(object, field->name, field_to_json(field, base)) < 0)
            return NULL;
    }
    return MOVE(object);
}
