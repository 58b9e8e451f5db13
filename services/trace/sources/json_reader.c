#include "services/trace/sources/json_reader.h"

#include <ctype.h>
#include <stdlib.h>

#include "libs/base/utf8.h"

enum {
    MAX_TEXT_BYTES = 1 << 20,
    MAX_DEPTH = 512,
    ESCAPE_BYTES = 6,
};

void json_reader_cleanup(struct json_reader *reader) {
    buffer_cleanup(&reader->text);
}

bool json_reject(struct json_reader *reader, const char *problem) {
    if (reader->token != JSON_END && reader->token != JSON_WRONG) {
        reader->token = JSON_WRONG;
        reader->problem = problem;
    }
    return false;
}

static void keep(struct json_reader *reader, const void *bytes, size_t size) {
    if (reader->text.size + size <= MAX_TEXT_BYTES)
        buffer_append(&reader->text, bytes, size);
}

/* The value of \uXXXX at the start of the bytes, or -1. */
static long code_unit(struct span bytes, size_t at) {
    struct cursor in = cursor_at(bytes, at);
    char text[ESCAPE_BYTES + 1] = "";
    cursor_copy(&in, text, ESCAPE_BYTES);
    bool is_escape =
        text[0] == '\\' && text[1] == 'u' && strspn(text + 2, "0123456789abcdefABCDEF") == 4;
    return is_escape ? strtol(text + 2, NULL, 16) : -1;
}

static void keep_character(struct json_reader *reader, long code) {
    char bytes[UTF8_MAX_BYTES];
    keep(reader, bytes, utf8_encode((unsigned long)code, bytes));
}

static int read_escape(struct json_reader *reader) {
    static const char letters[] = "\"\\/bfnrt";
    struct span bytes = input_peek(reader->input, 2 * ESCAPE_BYTES);
    char letter = (char)(bytes.size > 1 ? ((const char *)bytes.data)[1] : 'u');
    long code = code_unit(bytes, 0);
    if (letter == 'u' && bytes.size < ESCAPE_BYTES)
        return JSON_END;
    if (code < 0 && (!letter || !strchr(letters, letter))) {
        reader->offset = reader->input->offset;
        reader->problem = "a string has an unknown escape";
        return JSON_WRONG;
    }
    long low = code >> 10 == 0x36 ? code_unit(bytes, ESCAPE_BYTES) : -1;
    bool is_pair = low >> 10 == 0x37;
    keep_character(reader, code < 0  ? "\"\\/\b\f\n\r\t"[strchr(letters, letter) - letters]
                           : is_pair ? 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff))
                                     : code);
    input_skip(reader->input, code < 0 ? 2 : ESCAPE_BYTES << is_pair);
    return JSON_STRING;
}

static int read_string(struct json_reader *reader) {
    for (struct span bytes; (bytes = input_peek(reader->input, 1)).size > 0;) {
        const char *text = bytes.data;
        size_t length = 0;
        while (length < bytes.size && text[length] != '"' && text[length] != '\\')
            length++;
        keep(reader, text, length);
        bool is_closed = length < bytes.size && text[length] == '"';
        input_skip(reader->input, length + is_closed);
        int token = is_closed || length == bytes.size ? JSON_STRING : read_escape(reader);
        if (is_closed || token != JSON_STRING)
            return token;
    }
    return JSON_END;
}

static int read_bare(struct json_reader *reader) {
    for (struct span bytes; (bytes = input_peek(reader->input, 1)).size > 0;) {
        const unsigned char *text = bytes.data;
        size_t length = 0;
        while (length < bytes.size && (isalnum(text[length]) || text[length] == '.' ||
                                       text[length] == '-' || text[length] == '+'))
            length++;
        keep(reader, text, length);
        input_skip(reader->input, length);
        if (length == bytes.size)
            continue;
        struct span word = buffer_span(&reader->text);
        if (word.size > 0 && (isdigit(*reader->text.data) || *reader->text.data == '-'))
            return JSON_NUMBER;
        if (span_equal(word, span_of_text("true")) || span_equal(word, span_of_text("false")) ||
            span_equal(word, span_of_text("null")))
            return JSON_WORD;
        reader->problem = "this is not JSON";
        return JSON_WRONG;
    }
    return JSON_END;
}

int json_next(struct json_reader *reader) {
    struct input *input = reader->input;
    if (reader->token == JSON_WRONG)
        return JSON_WRONG;
    char first = ' ';
    for (struct span bytes; first == ' ' || first == '\n' || first == '\r' || first == '\t';) {
        reader->offset = input->offset;
        if ((bytes = input_peek(input, 1)).size == 0)
            return reader->token = JSON_END;
        first = *(const char *)bytes.data;
        input_skip(input, !isalnum((unsigned char)first) && first != '-' && first != '.');
    }
    if (first == ',' || first == ':' || first == '{' || first == '}' || first == '[' ||
        first == ']')
        return reader->token = (unsigned char)first;
    reader->text.size = 0;
    reader->problem = "this is not JSON";
    reader->token = first == '"'                      ? read_string(reader)
                    : input->offset == reader->offset ? read_bare(reader)
                                                      : JSON_WRONG;
    char *end = buffer_reserve(&reader->text, 1);
    if (end)
        *end = '\0';
    return end || json_reject(reader, "out of memory") ? reader->token : JSON_WRONG;
}

static bool is_value(struct json_reader *reader) {
    int token = reader->token;
    return token == JSON_STRING || token == JSON_NUMBER || token == JSON_WORD || token == '{' ||
           token == '[' || json_reject(reader, "a value should stand here");
}

bool json_next_member(struct json_reader *reader, bool is_first, char *key, size_t size) {
    if (json_next(reader) == '}')
        return false;
    if (!is_first && reader->token != ',')
        return json_reject(reader, "a comma or a closing brace should stand here");
    if ((is_first ? reader->token : json_next(reader)) != JSON_STRING)
        return json_reject(reader, "a key should stand here");
    size_t length = reader->text.size < size ? reader->text.size : size - 1;
    *(char *)mempcpy(key, reader->text.data, length) = '\0';
    if (json_next(reader) != ':')
        return json_reject(reader, "a colon should stand here");
    json_next(reader);
    return is_value(reader);
}

bool json_next_element(struct json_reader *reader, bool is_first) {
    if (json_next(reader) == ']')
        return false;
    if (!is_first && reader->token != ',')
        return json_reject(reader, "a comma or a closing bracket should stand here");
    return (is_first || json_next(reader) != ']') && is_value(reader);
}

static bool skip_value(struct json_reader *reader, unsigned depth) {
    int opening = reader->token;
    if (opening != '{' && opening != '[')
        return is_value(reader);
    if (depth == MAX_DEPTH)
        return json_reject(reader, "values are nested more than 512 deep");
    char key[1];
    for (bool is_first = true; opening == '{' ? json_next_member(reader, is_first, key, sizeof(key))
                                              : json_next_element(reader, is_first);
         is_first = false)
        if (!skip_value(reader, depth + 1))
            return false;
    return reader->token != JSON_END && reader->token != JSON_WRONG;
}

bool json_skip(struct json_reader *reader) {
    return skip_value(reader, 0);
}
