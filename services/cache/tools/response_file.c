#include "services/cache/tools/response_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

enum {
    MAX_FILES = 2000, /* as gcc */
    MAX_DEPTH = 32,
    MAX_FILE_BYTES = 64 << 20,
};

struct word_list {
    struct command *command;
    struct buffer words; /* pointers */
    int file_count;
    enum reason reason;
};

/* rustc has an argument on each line. Returns NULL at the end. */
static char *next_line(char **rest) {
    char *line = *rest && **rest ? strsep(rest, "\n") : NULL;
    if (line && text_ends_with(line, "\r"))
        line[strlen(line) - 1] = '\0';
    return line;
}

/* The others part arguments at white space, and know quotes and backslashes. */
static char *next_word(char **rest) {
    char *at = *rest;
    while (isspace((unsigned char)*at))
        at++;
    if (!*at)
        return NULL;
    char *word = at;
    char *end = at;
    for (char quote = '\0'; *at && (quote || !isspace((unsigned char)*at)); at++) {
        if (*at == '\\' && at[1])
            *end++ = *++at;
        else if (quote ? *at == quote : *at == '"' || *at == '\'')
            quote = quote ? '\0' : *at;
        else
            *end++ = *at;
    }
    *rest = at + (*at != '\0');
    *end = '\0';
    return word;
}

/* NULL if there is no such file, in which case the tool takes the argument as it is. */
static char *read_text(struct word_list *list, const char *path) {
    struct stat status;
    if (stat(path, &status) < 0)
        return NULL;
    /* Reading a pipe would take its text from the tool. */
    if (!S_ISREG(status.st_mode)) {
        list->reason = REASON_SPECIAL_FILE;
        return NULL;
    }
    AUTO(buffer) struct buffer content = {0};
    char *text = NULL;
    if (file_read(AT_FDCWD, path, MAX_FILE_BYTES, &content) == 0)
        text = arena_strndup(&list->command->arena, (const char *)content.data, content.size);
    /* clang reads UTF-16, too. */
    list->command->has_unclear_file |= !text || strlen(text) != content.size;
    return text && text_after(text, "\xef\xbb\xbf") ? text + 3 : text;
}

static void add_word(struct word_list *list, char *word, int depth) {
    bool has_lines = list->command->rules->has_lines_in_response_files;
    char *text = NULL;
    if (*word == '@' && (depth == MAX_DEPTH || ++list->file_count > MAX_FILES))
        list->reason = REASON_TOO_LARGE;
    else if (*word == '@' && !(has_lines && depth > 0))
        text = read_text(list, word + 1);
    if (!text)
        buffer_append(&list->words, &word, sizeof(word));
    while (text && (word = has_lines ? next_line(&text) : next_word(&text)))
        add_word(list, word, depth + 1);
}

enum reason response_files_expand(struct command *command) {
    char *const *at = command->arguments;
    while (*at && **at != '@')
        at++;
    if (!*at)
        return REASON_NONE;

    struct word_list list = {.command = command};
    for (at = command->arguments; *at; at++)
        add_word(&list, *at, 0);
    AUTO(buffer) struct buffer words = list.words;
    char **arguments =
        arena_new_array(&command->arena, words.size / sizeof(char *) + 1, sizeof(char *));
    if (!arguments || words.failed)
        return REASON_TOO_LARGE;
    if (words.size > 0)
        memcpy(arguments, words.data, words.size);
    command->arguments = arguments;
    return list.reason;
}
