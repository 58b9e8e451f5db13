#include "libs/build_log/files.h"

#include "libs/base/cleanup.h"

void path_table_cleanup(struct path_table *table) {
    string_table_cleanup(&table->texts);
    id_map_cleanup(&table->numbers);
}

static void put_list(struct buffer *numbers, struct buffer *new_paths, struct path_table *table,
                     const struct mask *mask, struct span paths) {
    size_t count = 0;
    for (const char *path = NULL; (path = strings_next(paths, path));)
        count++;
    buffer_put_number(numbers, count);
    for (const char *path = NULL; (path = strings_next(paths, path));) {
        uint32_t text = string_table_add(&table->texts, span_of_text(path));
        uint32_t *number = id_map_at(&table->numbers, text);
        if (number && *number == ID_NONE) {
            *number = (uint32_t)table->numbers.count - 1;
            build_log_put_text(new_paths, mask, NULL, path);
        }
        numbers->failed |= !number || table->texts.bytes.failed;
        buffer_put_number(numbers, number ? *number : 0);
    }
}

void build_log_put_files(struct buffer *out, struct path_table *table,
                         const struct command_files *files) {
    AUTO(buffer) struct buffer numbers = {0};
    AUTO(buffer) struct buffer new_paths = {0};
    size_t first = table->numbers.count;
    put_list(&numbers, &new_paths, table, files->mask, files->inputs);
    put_list(&numbers, &new_paths, table, files->mask, files->outputs);
    out->failed |= numbers.failed || new_paths.failed;
    if (new_paths.size > 0) {
        size_t body = build_log_open_record(out, RECORD_PATHS);
        buffer_put_number(out, table->id);
        buffer_put_number(out, first);
        buffer_append(out, new_paths.data, new_paths.size);
        build_log_close_record(out, body);
    }
    size_t body = build_log_open_record(out, RECORD_FILES);
    buffer_put_number(out, files->command_id);
    buffer_put_number(out, table->id);
    build_log_put_phases(out, &files->phases);
    buffer_append(out, numbers.data, numbers.size);
    buffer_put_number(out, files->phases.remote_wait_ns);
    build_log_close_record(out, body);
}
