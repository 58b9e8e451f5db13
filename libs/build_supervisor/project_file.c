#include "libs/build_supervisor/project_file.h"

#include <fcntl.h>
#include <stdarg.h>
#include <yaml.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/build_log/step_rules.h"

#define FILE_NAME "kiln.yaml"
#define BLANKS " \t\r\n"

enum {
    MAX_FILE_BYTES = 1 << 20,
    /* Each program that a build starts is compared with every rule. */
    MAX_RULES = 1000,
};

void project_file_cleanup(struct project_file *file) {
    buffer_cleanup(&file->rules);
    VECTOR_EACH (origin, &file->origins)
        free(origin->pattern);
    vector_cleanup(&file->origins);
}

struct reader {
    struct project_file *file;
    const char *directory; /* the file's */
    yaml_document_t *document;
    struct error *err;
};

static __attribute__((format(printf, 3, 4))) int
mistake(const struct reader *reader, const yaml_node_t *node, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    return error_set(reader->err, -EINVAL, "%s:%zu: %s", reader->file->path,
                     node->start_mark.line + 1, cause);
}

/* --- Nodes. */

static const yaml_node_t *node_at(const struct reader *reader, int index) {
    return yaml_document_get_node(reader->document, index);
}

/* NULL for a list, a mapping, or a text with a NUL in it. */
static const char *text_of(const yaml_node_t *node) {
    if (node->type != YAML_SCALAR_NODE)
        return NULL;
    const char *text = (const char *)node->data.scalar.value;
    return strlen(text) == node->data.scalar.length ? text : NULL;
}

static bool is_null(const yaml_node_t *node) {
    static const char *const spellings[] = {"", "~", "null", "Null", "NULL", NULL};
    return text_of(node) && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           text_matches_any(text_of(node), spellings);
}

/* Gives the value of each of `keys`, which end in NULL. `known` lists them for a message. */
static int read_mapping(const struct reader *reader, const yaml_node_t *node,
                        const char *const *keys, const char *known, const yaml_node_t **ret) {
    if (node->type != YAML_MAPPING_NODE)
        return mistake(reader, node, "expected KEY: VALUE here, where the keys are %s", known);
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = node_at(reader, pair->key);
        const char *name = text_of(key) ?: "";
        size_t i = 0;
        while (keys[i] && strcmp(keys[i], name) != 0)
            i++;
        if (!keys[i])
            return mistake(reader, key, "unknown key \"%s\"; the keys here are %s", name, known);
        if (ret[i])
            return mistake(reader, key, "\"%s\" is given twice", name);
        ret[i] = node_at(reader, pair->value);
    }
    return 0;
}

typedef int item_reader(const struct reader *reader, const yaml_node_t *item, struct buffer *out);

/* `node` may be NULL. `expected` is the message if it is no list. */
static int read_list(const struct reader *reader, const yaml_node_t *node, const char *expected,
                     item_reader *read_item, struct buffer *out) {
    if (!node)
        return 0;
    if (node->type != YAML_SEQUENCE_NODE)
        return mistake(reader, node, "%s", expected);
    for (const yaml_node_item_t *item = node->data.sequence.items.start;
         item < node->data.sequence.items.top; item++) {
        int r = read_item(reader, node_at(reader, *item), out);
        if (r < 0)
            return r;
    }
    return out->failed ? -ENOMEM : 0;
}

/* --- Values. */

static int read_variable(const struct reader *reader, const yaml_node_t *item, struct buffer *out) {
    const char *name = text_of(item);
    if (!name || !*name)
        return mistake(reader, item, "each item of \"env\" must be the name of a variable");
    if (strpbrk(name, BLANKS "=*$,"))
        return mistake(reader, item,
                       "\"%.*s\" is no plain name of a variable; write env: [CC, CFLAGS]",
                       (int)strcspn(name, "=\n") + !!strchr(name, '='), name);
    buffer_append(out, name, strlen(name) + 1);
    return 0;
}

/* By the text alone, since an output need not exist yet. */
static int join_path(const char *directory, const char *path, char *ret) {
    int r = path_format(ret, "%s", *path == '/' ? "/" : directory);
    for (size_t length; r == 0 && *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        size_t used = ret[1] ? strlen(ret) : 0;
        if (length == 2 && text_after(path, ".."))
            path_go_up(ret);
        else if (used + 1 + length >= PATH_MAX)
            r = -ENAMETOOLONG;
        else if (length > 1 || *path != '.')
            snprintf(ret + used, PATH_MAX - used, "/%.*s", (int)length, path);
    }
    return r;
}

static int read_output(const struct reader *reader, const yaml_node_t *item, struct buffer *out) {
    const char *given = text_of(item);
    if (!given || !*given || is_null(item))
        return mistake(reader, item, "each item of \"outputs\" must be a path");
    if (strpbrk(given, "*$") || *given == '~')
        return mistake(reader, item,
                       "\"%s\" is not expanded; name a file or a directory, relative to " FILE_NAME,
                       given);
    char path[PATH_MAX];
    if (join_path(reader->directory, given, path) < 0)
        return mistake(reader, item, "this path is too long");
    if (strstr(path, "/.git/") || text_ends_with(path, "/.git"))
        return mistake(reader, item, "\"%s\" is in .git, where no step's result is written", given);
    buffer_append(out, path, strlen(path) + 1);
    return 0;
}

/* A long pattern may be folded over several lines. */
static char *join_words(const char *text) {
    char *joined = malloc(strlen(text) + 1), *end = joined;
    if (!joined)
        return NULL;
    for (size_t length; *(text += strspn(text, BLANKS)); text += length) {
        length = strcspn(text, BLANKS);
        if (end > joined)
            *end++ = ' ';
        end = mempcpy(end, text, length);
    }
    *end = '\0';
    return joined;
}

static int read_pattern(const struct reader *reader, const yaml_node_t *node) {
    const char *text = text_of(node);
    if (!text || is_null(node) || !text[strspn(text, BLANKS)])
        return mistake(reader, node, "\"command\" must be one pattern, such as \"*/configure *\"");
    if (reader->file->origins.count == MAX_RULES)
        return mistake(reader, node, "there may be %d rules at most", MAX_RULES);
    AUTO(memory) char *pattern = join_words(text);
    if (!pattern || !vector_reserve(&reader->file->origins, 1))
        return -ENOMEM;
    return vector_add(&reader->file->origins, node->start_mark.line + 1, MOVE(pattern));
}

static int read_rule(const struct reader *reader, const yaml_node_t *item, struct buffer *out) {
    static const char *const keys[] = {"command", "env", "outputs", NULL};
    const yaml_node_t *values[ARRAY_SIZE(keys)] = {0};
    int r = read_mapping(reader, item, keys, "command, env and outputs", values);
    if (r < 0)
        return r;
    if (!values[0])
        return mistake(reader, item, "this rule has no \"command\"");
    r = read_pattern(reader, values[0]);
    if (r < 0)
        return r;
    AUTO(buffer) struct buffer env = {0};
    r = read_list(reader, values[1], "\"env\" must be a list, such as [CC, PATH] or []",
                  read_variable, &env);
    if (r < 0)
        return r;
    AUTO(buffer) struct buffer outputs = {0};
    r = read_list(reader, values[2], "\"outputs\" must be a list, such as [generated]", read_output,
                  &outputs);
    if (r < 0)
        return r;
    struct step_rule rule = {
        .has_env = values[1] != NULL, .env = buffer_span(&env), .outputs = buffer_span(&outputs)};
    step_rules_put(out, vector_last(&reader->file->origins)->pattern, &rule);
    return 0;
}

static int read_remap(const struct reader *reader, const yaml_node_t *node) {
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
        if (strcasecmp(text_of(node) ?: "", spellings[i]) == 0) {
            reader->file->remaps = i % 2;
            return 0;
        }
    }
    return mistake(reader, node, "\"remap\" must be true or false");
}

static int read_settings(const struct reader *reader, const yaml_node_t *root) {
    static const char *const keys[] = {"remap", "steps", NULL};
    const yaml_node_t *values[ARRAY_SIZE(keys)] = {0};
    int r = read_mapping(reader, root, keys, "remap and steps", values);
    if (r < 0)
        return r;
    r = values[0] ? read_remap(reader, values[0]) : 0;
    if (r < 0 || !values[1] || is_null(values[1]))
        return r;
    return read_list(reader, values[1],
                     "\"steps\" must be a list, in which each rule starts with \"- command:\"",
                     read_rule, &reader->file->rules);
}

/* --- The file. */

static int syntax_error(const struct reader *reader, const yaml_parser_t *parser,
                        struct span text) {
    if (parser->error == YAML_MEMORY_ERROR)
        return -ENOMEM;
    const char *bytes = text.data, *context = parser->context ?: "";
    size_t line = parser->problem_mark.line + 1;
    /* A wrong byte has only an offset. */
    for (size_t i = 0; parser->error == YAML_READER_ERROR && i < parser->problem_offset; i++)
        line += i < text.size && bytes[i] == '\n';
    /* These are noticed only at a later line. */
    if (strstr(context, "quoted scalar") || strstr(context, "flow ") ||
        strstr(context, "simple key"))
        line = parser->context_mark.line + 1;
    const char *hint = "";
    if (parser->error == YAML_READER_ERROR)
        hint = "; save the file as UTF-8";
    else if (span_contains(text, "\xc2\xa0"))
        hint = "; the file has no-break spaces, which YAML does not take for spaces";
    else if (strstr(context, "alias") || strstr(parser->problem, "alias"))
        hint = "; put a pattern that starts with * in quotes";
    else if (strstr(parser->problem, "cannot start any token"))
        hint = "; indent with spaces and not with tabs, and put patterns in quotes";
    return error_set(reader->err, -EINVAL, "%s:%zu: %s%s%s%s", reader->file->path, line,
                     parser->problem, *context ? " " : "", context, hint);
}

static int read_documents(struct reader reader, yaml_parser_t *parser, struct span text) {
    for (bool has_settings = false;;) {
        yaml_document_t document;
        if (!yaml_parser_load(parser, &document))
            return syntax_error(&reader, parser, text);
        reader.document = &document;
        const yaml_node_t *root = yaml_document_get_root_node(&document);
        bool is_end = !root;
        int r = 0;
        if (root && !is_null(root))
            r = MOVE_LEAVING(has_settings, true)
                    ? mistake(&reader, root, "a second document starts here; remove the ---")
                    : read_settings(&reader, root);
        yaml_document_delete(&document);
        if (r < 0 || is_end)
            return r;
    }
}

static int read_file(struct project_file *file, const char *directory, struct error *err) {
    AUTO(buffer) struct buffer content = {0};
    AUTO(fd) int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int r = fd < 0 ? negative_errno() : fd_read_all(fd, MAX_FILE_BYTES, &content);
    if (r < 0)
        return error_wrap(err, r, "cannot read %s", file->path);
    if (content.size == 0)
        return 0;
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return -ENOMEM;
    yaml_parser_set_input_string(&parser, content.data, content.size);
    r = read_documents((struct reader){file, directory, .err = err}, &parser,
                       buffer_span(&content));
    yaml_parser_delete(&parser);
    return r;
}

static bool has_entry(const char *directory, const char *name, struct stat *ret) {
    char path[PATH_MAX];
    return path_format(path, "%s/%s", directory, name) == 0 && lstat(path, ret) == 0;
}

/* Anyone can leave a file in /tmp, above the directories of others. */
static bool has_project_file(const char *directory) {
    struct stat file, around;
    return has_entry(directory, FILE_NAME, &file) && has_entry(directory, ".", &around) &&
           (!(around.st_mode & S_ISVTX) || file.st_uid == geteuid() ||
            file.st_uid == around.st_uid);
}

static bool is_top_of_repository(const char *directory) {
    static const char *const marks[] = {".git", ".hg", ".jj", ".svn"};
    for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
        if (has_entry(directory, marks[i], &(struct stat){0}))
            return true;
    return false;
}

int project_file_load(struct project_file *file, const char *directory, struct error *err) {
    char place[PATH_MAX];
    if (path_format(place, "%s", directory) < 0)
        return 0;
    while (!has_project_file(place))
        if (is_top_of_repository(place) || !path_go_up(place))
            return 0;
    path_format(file->path, "%s/" FILE_NAME, place[1] ? place : "");
    return read_file(file, place, err);
}
