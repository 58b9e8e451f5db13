#include "services/cache/tools/c/preprocessed.h"

#include <ctype.h>

#include "libs/base/cleanup.h"

enum {
    MAX_DELIMITER_BYTES = 16, /* of a raw string */
};

static const char *const handlers[] = {"__assert_fail", "__assert_perror_fail",
                                       "__glibcxx_assert_fail", NULL};

/* --- Tokens. */

enum token_kind {
    TOKEN_END,
    TOKEN_WORD, /* an identifier or a number */
    TOKEN_STRING,
    TOKEN_OTHER, /* also a character literal or a raw string */
};

struct token {
    enum token_kind kind;
    const char *start;
    size_t size;
};

struct lexer {
    const char *start;
    const char *at;
    const char *end;
    bool is_in_gccs_header;
};

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$' || (unsigned char)c >= 0x80;
}

static bool token_is(struct token token, const char *text) {
    return token.size > 0 && *token.start == *text &&
           span_equal((struct span){token.start, token.size}, span_of_text(text));
}

static bool token_is_any(struct token token, const char *const *texts) {
    while (*texts && !token_is(token, *texts))
        texts++;
    return *texts;
}

/* A quote that is not closed, as in a comment in assembly, ends with its line. */
static const char *end_of_quoted(const char *start, const char *end) {
    const char *at = start + 1;
    while (at < end && *at != *start && *at != '\n')
        at += *at == '\\' && at + 1 < end ? 2 : 1;
    return at < end && *at == *start ? at + 1 : at;
}

/* `quote` follows the R. NULL if that is no raw string. */
static const char *end_of_raw_string(const char *quote, const char *end) {
    char closing[MAX_DELIMITER_BYTES + 2] = ")";
    size_t size = 1;
    const char *at = quote + 1;
    while (at < end && *at != '(' && size <= MAX_DELIMITER_BYTES)
        closing[size++] = *at++;
    closing[size++] = '"';
    const char *found =
        at < end && *at == '(' ? memmem(at, (size_t)(end - at), closing, size) : NULL;
    return found ? found + size : NULL;
}

static const char *end_of_word(const char *start, const char *end) {
    bool is_number = isdigit((unsigned char)*start);
    const char *at = start;
    while (at < end && (is_word_character(*at) ||
                        (is_number && *at == '\'' && at + 1 < end && is_word_character(at[1]))))
        at++;
    return at;
}

static const char *skip_digits_and_spaces(const char *at, const char *end) {
    while (at < end && (isdigit((unsigned char)*at) || *at == ' '))
        at++;
    return at;
}

/* # LINE "FILE" FLAGS */
static bool skip_line_marker(struct lexer *lexer) {
    const char *at = lexer->at;
    if (*at != '#' || (at > lexer->start && at[-1] != '\n'))
        return false;
    const char *name = skip_digits_and_spaces(at + 1, lexer->end);
    if (name - at < 4 || name == lexer->end || *name != '"')
        return false;
    at = skip_digits_and_spaces(end_of_quoted(name, lexer->end), lexer->end);
    if (at < lexer->end && *at != '\n')
        return false;
    lexer->is_in_gccs_header = span_contains((struct span){name, (size_t)(at - name)}, "/lib/gcc");
    lexer->at = at;
    return true;
}

static struct token next_token(struct lexer *lexer) {
    static const char *const raw_prefixes[] = {"R", "LR", "uR", "UR", "u8R", NULL};
    const char *end = lexer->end;
    while (lexer->at < end && (isspace((unsigned char)*lexer->at) || skip_line_marker(lexer)))
        lexer->at += lexer->at < end;
    const char *start = lexer->at;
    if (start == end)
        return (struct token){TOKEN_END, start, 0};
    enum token_kind kind = TOKEN_OTHER;
    const char *at = start + 1;
    if (*start == '"' || *start == '\'') {
        at = end_of_quoted(start, end);
        kind = *start == '"' && at - start > 1 && at[-1] == '"' ? TOKEN_STRING : TOKEN_OTHER;
    } else if (is_word_character(*start)) {
        at = end_of_word(start, end);
        struct token word = {TOKEN_WORD, start, (size_t)(at - start)};
        const char *raw_end = at < end && *at == '"' && token_is_any(word, raw_prefixes)
                                  ? end_of_raw_string(at, end)
                                  : NULL;
        kind = raw_end ? TOKEN_OTHER : TOKEN_WORD;
        at = raw_end ?: at;
    }
    lexer->at = at;
    return (struct token){kind, start, (size_t)(at - start)};
}

/* These take a copy of the lexer, and so only look ahead. */

static struct token peek(struct lexer lexer) {
    return next_token(&lexer);
}

/* --- Assertion handlers. The lexer stands after the name of one. */

/* Returns whether the parentheses hold a string. */
static bool skip_parentheses(struct lexer *lexer) {
    bool has_string = false;
    int depth = 0;
    do {
        struct token token = next_token(lexer);
        has_string |= memchr(token.start, '"', token.size) != NULL;
        depth = token.kind == TOKEN_END ? 0 : depth + token_is(token, "(") - token_is(token, ")");
    } while (depth > 0);
    return has_string;
}

/* Whether the name is only called or declared here: not defined, and not that of a variable. */
static bool is_only_mentioned(struct token previous, struct lexer lexer) {
    static const char *const before[] = {"void", "else", ":", "?", "(", ";", "{", NULL};
    static const char *const specifiers[] = {"noexcept", "throw", "__attribute__", NULL};
    static const char *const after[] = {";", ")", ",", ":", NULL};
    struct lexer inside = lexer;
    if (!token_is_any(previous, before) || !token_is(next_token(&inside), "("))
        return false;
    /* libstdc++ defines an overload that takes nothing. */
    if (token_is(next_token(&inside), ")"))
        return true;
    skip_parentheses(&lexer);
    struct token token;
    while (token_is_any(token = next_token(&lexer), specifiers))
        /* An attribute with a string may make it an alias. */
        if (token_is(peek(lexer), "(") && skip_parentheses(&lexer))
            return false;
    return token_is_any(token, after);
}

/* The end of a call whose arguments are all given as they are, or NULL. */
static const char *end_of_plain_call(struct lexer lexer) {
    static const char *const names[] = {"__extension__", "__PRETTY_FUNCTION__", "__func__", ",",
                                        NULL};
    static const char *const builtins[] = {"__builtin_FILE", "__builtin_LINE", NULL};
    next_token(&lexer);
    for (;;) {
        struct token token = next_token(&lexer);
        if (token_is(token, ")"))
            return lexer.at;
        if (token_is_any(token, builtins)) {
            if (!token_is(next_token(&lexer), "(") || !token_is(next_token(&lexer), ")"))
                return NULL;
        } else if (token.kind != TOKEN_STRING && !token_is_any(token, names) &&
                   !(token.kind == TOKEN_WORD && isdigit((unsigned char)*token.start))) {
            return NULL;
        }
    }
}

/* --- The filter. */

/* 0 for an escape that is not a number. */
static unsigned base_of_escape(char first) {
    if (first == 'x')
        return 16;
    return first >= '0' && first <= '7' ? 8 : 0;
}

/* `*at` is after a backslash, and is moved past the escape. */
static char take_escape(const char **at, const char *end) {
    static const char digits[] = "0123456789abcdef";
    char first = **at;
    unsigned base = base_of_escape(first);
    *at += base != 8;
    if (base == 0)
        return first == 'n' || first == 't' ? ' ' : first;
    unsigned value = 0;
    for (int count = 0; *at < end && (base == 16 || count < 3); count++, ++*at) {
        const char *digit = memchr(digits, tolower((unsigned char)**at), base);
        if (!digit)
            break;
        value = value * base + (unsigned)(digit - digits);
    }
    return (char)value;
}

static void put_string(struct token token, struct buffer *out) {
    const char *end = token.start + token.size - 1;
    for (const char *at = token.start + 1; at < end;) {
        char c = *at++;
        if (c == '\\' && at < end)
            c = take_escape(&at, end);
        buffer_append(out, &c, 1);
    }
}

static void put_token(struct token previous, struct token token, struct buffer *out) {
    bool was_string = previous.kind == TOKEN_STRING;
    bool is_string = token.kind == TOKEN_STRING;
    if (was_string != is_string)
        buffer_append(out, "\"", 1);
    else if (!is_string && previous.start + previous.size != token.start)
        buffer_append(out, " ", 1);
    if (is_string)
        put_string(token, out);
    else
        buffer_append(out, token.start, token.size);
}

/* A conversion function is named after a type. */
struct conversion {
    bool is_open;
    int depth; /* of brackets, since its name began */
};

static void follow_conversion(struct conversion *conversion, struct token token,
                              const struct lexer *lexer) {
    static const char *const other_operators[] = {"new", "delete", "co_await", "bool", NULL};
    static const char *const before_body[] = {"{", "&", "|", ",", ">", "catch", NULL};
    if (conversion->is_open) {
        conversion->depth += token_is(token, "{") + token_is(token, "(") - token_is(token, "}") -
                             token_is(token, ")");
        bool ends = token_is(token, ";") ||
                    (token_is(token, "}") && !token_is_any(peek(*lexer), before_body));
        conversion->is_open = conversion->depth > 0 || (conversion->depth == 0 && !ends);
    } else if (token_is(token, "operator")) {
        struct token next = peek(*lexer);
        bool is_type = next.kind == TOKEN_WORD || token_is(next, ":");
        *conversion = (struct conversion){is_type && !token_is_any(next, other_operators), 0};
    }
}

/* gcc's own headers use these around intrinsics, and undo them again. */
static bool changes_macros(struct token previous, struct token token, const struct lexer *lexer) {
    return (token_is(token, "target") || token_is(token, "optimize")) &&
           token_is(previous, "GCC") && !lexer->is_in_gccs_header;
}

bool preprocessed_filter(struct span text, struct buffer *out) {
    static const char *const function_names[] = {"__func__", "__FUNCTION__", NULL};
    const char *start = text.size > 0 ? text.data : "";
    struct lexer lexer = {start, start, .end = start + text.size};
    AUTO(buffer) struct buffer handed_over = {0};
    struct conversion conversion = {0};
    bool is_faithful = true;
    struct token previous = {TOKEN_OTHER, start, 0};
    for (struct token token; (token = next_token(&lexer)).kind != TOKEN_END; previous = token) {
        is_faithful &= !changes_macros(previous, token, &lexer);
        follow_conversion(&conversion, token, &lexer);
        if (conversion.is_open && token_is_any(token, function_names))
            buffer_printf(out, " __PRETTY_FUNCTION__");
        if (!token_is_any(token, handlers) || !is_only_mentioned(previous, lexer)) {
            put_token(previous, token, out);
            continue;
        }
        const char *end = end_of_plain_call(lexer) ?: lexer.at;
        buffer_append(&handed_over, lexer.at, (size_t)(end - lexer.at));
        lexer.at = end;
    }
    /* Any other mention of a handler, even in a string, may be what defines it. */
    const char *const *handler = handlers;
    while (*handler && !span_contains(buffer_span(out), *handler))
        handler++;
    if (*handler && handed_over.size > 0)
        buffer_append(out, handed_over.data, handed_over.size);
    out->failed |= handed_over.failed;
    return is_faithful;
}
