#include "libs/symbols/function_path.h"

#include <ctype.h>

#include "libs/base/cleanup.h"

enum {
    MAX_NESTING = 32,
};

struct scanner {
    const char *at;
    const char *end;
    struct buffer *out;
    size_t start; /* of the path in `out` */
    bool is_in_closure;
    unsigned nesting;
};

static bool is_name_byte(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '~' || c == '#' || (c & 0x80);
}

static char peek(const struct scanner *s) {
    return (char)(s->at < s->end ? *s->at : '\0');
}

static bool is_at(const struct scanner *s, const char *word) {
    return (size_t)(s->end - s->at) >= strlen(word) && memcmp(s->at, word, strlen(word)) == 0;
}

static bool accept(struct scanner *s, const char *word) {
    bool matches = is_at(s, word);
    s->at += matches ? strlen(word) : 0;
    return matches;
}

static bool accept_any(struct scanner *s, const char *const *words) {
    while (*words && !accept(s, *words))
        words++;
    return *words;
}

/* The keyword, and the signs after it, whose brackets open and close nothing. */
static bool accept_operator(struct scanner *s) {
    static const char *const signs[] = {"<=>", "<<=", ">>=", "->*", "()", "[]",    "<<",   ">>",
                                        "<=",  ">=",  "->",  "<",   ">",  "\"\" ", "\"\"", NULL};
    struct scanner next = *s;
    if (!accept(&next, "operator") || is_name_byte(peek(&next)) || peek(&next) == ':' ||
        !memchr(next.at, '(', (size_t)(next.end - next.at)))
        return false;
    if (!accept_any(&next, signs))
        while (peek(&next) && strchr("+-*/%^&|~!=,", peek(&next)))
            next.at++;
    *s = next;
    return true;
}

/* From an opening bracket past its match. Inside other brackets, < and > may be comparisons. */
static void skip_group(struct scanner *s) {
    size_t angles = 0;
    size_t others = 0;
    do {
        char c = peek(s);
        if ((c == 'o' && accept_operator(s)) || accept(s, "->"))
            continue;
        s->at++;
        others += c == '(' || c == '[' || c == '{';
        others -= others && (c == ')' || c == ']' || c == '}');
        angles += !others && c == '<';
        angles -= !others && angles && c == '>';
    } while (s->at < s->end && angles + others > 0);
}

static void add_text(struct scanner *s, const char *from) {
    buffer_append(s->out, from, (size_t)(s->at - from));
}

static void add_segment(struct scanner *s, const char *from) {
    if (s->out->size > s->start && s->at > from)
        buffer_append(s->out, "::", 2);
    add_text(s, from);
}

/* Copies up to `stop`, but for generic arguments. */
static void add_without_generics(struct scanner *s, char stop) {
    while (peek(s) && peek(s) != stop) {
        const char *from = s->at;
        if (peek(s) == '<' || is_at(s, "[abi:")) {
            skip_group(s);
        } else {
            s->at += is_at(s, "->") ? 2 : 1;
            add_text(s, from);
        }
    }
}

/* Where `word` stands outside all brackets, or the end. */
static const char *find_outside(struct scanner s, const char *word) {
    while (peek(&s) && !is_at(&s, word))
        if (strchr("<([{", peek(&s)))
            skip_group(&s);
        else
            s.at++;
    return s.at;
}

static void scan_path(struct scanner *s);

/* <T>, <T as Trait>, <impl T> or <impl Trait for T>: T replaces the path so far. */
static void scan_self_type(struct scanner *s) {
    static const char *const pointers[] = {"&mut ", "&", "*const ", "*mut ", "dyn ", NULL};
    struct scanner type = *s;
    skip_group(s);
    type.end = s->at > ++type.at ? s->at - 1 : s->at;
    if (accept(&type, "impl ") && find_outside(type, " for ") < type.end)
        type.at = find_outside(type, " for ") + strlen(" for ");
    type.end = find_outside(type, " as ");
    type.end = find_outside(type, " + ");
    while (accept_any(&type, pointers))
        continue;
    s->out->size = s->start;
    if (peek(&type) == '[' || peek(&type) == '(' || find_outside(type, "(") < type.end ||
        peek(&type) == '!')
        add_without_generics(&type, '\0');
    else if (++type.nesting < MAX_NESTING)
        scan_path(&type);
}

static void scan_segment(struct scanner *s) {
    static const char *const closure_bodies[] = {"_FUN", "__invoke", NULL};
    const char *from = s->at;
    size_t size = s->out->size;
    bool is_body = MOVE_LEAVING(s->is_in_closure, false);
    if (peek(s) == '<' && (size == s->start || is_at(s, "<impl "))) {
        scan_self_type(s);
    } else if (peek(s) == '{' || accept(s, "$_") || accept(s, "'lambda")) {
        while (isdigit((unsigned char)peek(s)) || peek(s) == '\'')
            s->at++;
        s->is_in_closure = true;
    } else if (accept_operator(s)) {
        add_segment(s, from);
        /* A conversion, new, delete or a literal's suffix. */
        if (!is_at(s, " <") && peek(s) != '<')
            add_without_generics(s, '(');
        accept(s, " ");
        s->out->size = is_body ? size : s->out->size;
    } else if (!accept(s, "(anonymous namespace)") && !(is_body && accept_any(s, closure_bodies))) {
        while (is_name_byte(peek(s)))
            s->at++;
        add_segment(s, from);
    }
}

/* Arguments, tags and qualifiers. Returns whether they held a list of parameters. */
static bool skip_decorations(struct scanner *s) {
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &", NULL};
    bool has_parameters = false;
    while ((peek(s) && strchr("<([{", peek(s))) || (has_parameters && is_at(s, " "))) {
        has_parameters |= peek(s) == '(';
        if (peek(s) != ' ')
            skip_group(s);
        else if (!accept_any(s, qualifiers))
            break;
    }
    return has_parameters;
}

static void scan_path(struct scanner *s) {
    for (;;) {
        if (accept(s, "decltype ") || (is_at(s, "decltype(") && accept(s, "decltype")))
            skip_group(s);
        scan_segment(s);
        bool has_parameters = skip_decorations(s);
        if (accept(s, "::"))
            continue;
        if (has_parameters || !peek(s) || !strchr(" *&", peek(s)) || is_at(s, " [") ||
            is_at(s, " (."))
            return;
        /* All that was a return type, or words such as "virtual thunk to". */
        s->out->size = s->start;
        while (accept(s, " ") || accept(s, "*") || accept(s, "&") || accept(s, "(*") ||
               accept(s, "(&"))
            continue;
    }
}

void function_template(const char *symbol, struct buffer *out) {
    struct scanner s = {symbol, symbol + strlen(symbol), out, .start = out->size};
    while (peek(&s)) {
        const char *from = s.at;
        if (peek(&s) == '<') {
            skip_group(&s);
            buffer_append(out, "<$>", 3);
            continue;
        }
        /* clang's own names of instances have no parameters, which accept_operator looks for. */
        if (!accept_operator(&s) && !accept(&s, "operator<=>") && !accept(&s, "operator<<") &&
            !accept(&s, "operator<"))
            s.at++;
        add_text(&s, from);
    }
    buffer_printf(out, "%s", "");
}

void function_path(const char *symbol, struct buffer *out) {
    struct scanner s = {symbol, symbol + strlen(symbol), out, .start = out->size};
    accept(&s, "non-virtual thunk to ");
    if (*symbol && *symbol != '[')
        scan_path(&s);
    buffer_printf(out, "%s", out->size == s.start ? symbol : "");
}
