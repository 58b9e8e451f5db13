#include "cli/json_pages.h"

#include "libs/base/cleanup.h"
#include "libs/rpc/json.h"

static void end_list(struct json_pages *pages) {
    if (MOVE_LEAVING(pages->is_in_list, false))
        fputs(MOVE_LEAVING(pages->has_rows, false) ? "\n  ]" : "]", pages->out);
}

static void begin_member(struct json_pages *pages, const char *name) {
    end_list(pages);
    fprintf(pages->out, "%s\n  \"%s\": ", MOVE_LEAVING(pages->has_members, true) ? "," : "{", name);
}

static void begin_lists_before(struct json_pages *pages, unsigned end) {
    for (; pages->next_field < end; pages->next_field++) {
        const ProtobufCFieldDescriptor *field = &pages->type->fields[pages->next_field];
        if (field->label != PROTOBUF_C_LABEL_REPEATED)
            continue;
        begin_member(pages, field->name);
        fputc('[', pages->out);
        pages->is_in_list = true;
    }
}

int json_pages_add(struct json_pages *pages, const ProtobufCMessage *page) {
    json_auto_t *json = rpc_message_to_json(page);
    if (!json)
        return -ENOMEM;
    pages->out = pages->out ?: stdout;
    const ProtobufCMessageDescriptor *type = page->descriptor;
    for (unsigned i = 0; !pages->type && i < type->n_fields; i++) {
        const json_t *value = json_object_get(json, type->fields[i].name);
        if (json_is_array(value))
            continue;
        begin_member(pages, type->fields[i].name);
        json_dumpf(value, pages->out, JSON_ENCODE_ANY);
    }
    pages->type = type;
    for (unsigned i = 0; i < type->n_fields; i++) {
        const json_t *rows = json_object_get(json, type->fields[i].name);
        for (size_t row = 0; row < json_array_size(rows); row++) {
            begin_lists_before(pages, i + 1);
            fputs(MOVE_LEAVING(pages->has_rows, true) ? ",\n    " : "\n    ", pages->out);
            json_dumpf(json_array_get(rows, row), pages->out, JSON_ENCODE_ANY);
        }
    }
    return 0;
}

void json_pages_finish(struct json_pages *pages) {
    if (!pages->type)
        return;
    begin_lists_before(pages, pages->type->n_fields);
    end_list(pages);
    fputs("\n}\n", pages->out);
}
