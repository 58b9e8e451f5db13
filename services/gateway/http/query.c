#include "services/gateway/http/query.h"

#include <ctype.h>

enum {
    MAX_LIST_LENGTH = 4096,
};

static bool parse_number(const char *text, uint64_t max, uint64_t *ret) {
    char *end;
    errno = 0;
    *ret = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && errno == 0 && *ret <= max;
}

static bool parse_enum(const ProtobufCEnumDescriptor *type, const char *text, int *ret) {
    size_t prefix_length = strlen(type->values->name) - strlen("UNSPECIFIED");
    for (const ProtobufCEnumValue *value = type->values; value < type->values + type->n_values;
         value++) {
        *ret = value->value;
        if (strcasecmp(value->name, text) == 0 ||
            strcasecmp(value->name + prefix_length, text) == 0)
            return true;
    }
    return false;
}

static bool parse_label(const ProtobufCMessageDescriptor *type, char *text, struct arena *arena,
                        ProtobufCMessage **ret) {
    if (type != &kiln__trace__v1__label__descriptor || !(*ret = message_new(arena, type)))
        return false;
    *message_text(*ret, "key") = strsep(&text, "=");
    *message_text(*ret, "value") = text ?: "";
    return true;
}

static bool parse_value(const ProtobufCFieldDescriptor *field, char *text, struct arena *arena,
                        void *target) {
    uint64_t number = 0;
    bool is_right;
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
        return (*(char **)target = text);
    case PROTOBUF_C_TYPE_UINT64:
        return parse_number(text, UINT64_MAX, target);
    case PROTOBUF_C_TYPE_UINT32:
        is_right = parse_number(text, UINT32_MAX, &number);
        *(uint32_t *)target = (uint32_t)number;
        return is_right;
    case PROTOBUF_C_TYPE_BOOL:
        is_right = !*text || strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
        *(protobuf_c_boolean *)target = is_right;
        return is_right || strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0;
    case PROTOBUF_C_TYPE_ENUM:
        return parse_enum(field->descriptor, text, target);
    case PROTOBUF_C_TYPE_MESSAGE:
        return parse_label(field->descriptor, text, arena, target);
    default:
        return false;
    }
}

/* Where its next value goes, or NULL. */
static void *extend_list(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                         struct arena *arena) {
    size_t item_size = field->type == PROTOBUF_C_TYPE_UINT32 ? sizeof(uint32_t) : sizeof(uint64_t);
    char **items = &FIELD(char *, message, field);
    if (!*items)
        *items = arena_new_array(arena, MAX_LIST_LENGTH, item_size);
    if (!*items || FIELD_COUNT(message, field) == MAX_LIST_LENGTH)
        return NULL;
    return *items + item_size * FIELD_COUNT(message, field)++;
}

int query_set(ProtobufCMessage *message, const char *name, const char *value, struct arena *arena,
              struct error *err) {
    char *rest = arena_strdup(arena, name);
    char *text = arena_strdup(arena, value);
    while (rest && text && message) {
        const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(
            message->descriptor, strsep(&rest, "."));
        bool is_list = field && field->label == PROTOBUF_C_LABEL_REPEATED;
        if (!field || (rest && (is_list || field->type != PROTOBUF_C_TYPE_MESSAGE)))
            return error_set(err, -EINVAL, "%s has no field \"%.100s\"",
                             message->descriptor->short_name, name);
        void *target = is_list ? extend_list(message, field, arena) : &FIELD(char, message, field);
        if (!target)
            return error_set(err, -EINVAL, "%s is given more than %d times", name, MAX_LIST_LENGTH);
        if (!rest)
            return parse_value(field, text, arena, target)
                       ? 0
                       : error_set(err, -EINVAL, "\"%.100s\" is no value for %s", value, name);
        ProtobufCMessage **inner = target;
        message = *inner = *inner ?: message_new(arena, field->descriptor);
    }
    return -ENOMEM;
}
