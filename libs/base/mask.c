#include "libs/base/mask.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* A variable's value that is shorter would turn up by chance. */
    MIN_VALUE_LENGTH = 6,
    MAX_URL_USER_LENGTH = 4096,
};

/* Lists of words, in lower case. Each word ends in a space. */

/* These make a name secret wherever they stand, also as the end of a longer word: PGPASSWORD. */
static const char strong_words[] = "password passwd passphrase secret token credential credentials "
                                   "apikey accesskey secretkey privatekey authorization sshpass "
                                   "storepass keypass ";
/* These do only as its last word: STRIPE_KEY, but not KEY_UP. */
static const char weak_words[] = "key pass pwd pw auth pat cookie sig signature secrets passwords "
                                 "creds passin passout ";
static const char words_before_secret_key[] = "api access private signing license encryption ";
static const char words_before_plain_key[] = "public cache sort primary foreign jobserver set ";
/* A name that starts or ends so tells of a secret, and holds none. */
static const char plain_first_words[] = "no have has use enable disable with without ask max min ";
static const char plain_last_words[] = "file files path dir sock socket fd stdin name id type size "
                                       "length len count limit max min url uri endpoint helper "
                                       "provider command env ttl timeout enabled ";
static const char switches[] = "0 1 true false yes no on off ";
static const char common_values[] = "enabled disabled default required optional always ";
static const char header_schemes[] = "bearer basic token digest negotiate apikey ";

/* <ctype.h> would depend on the locale, which a preloaded library cannot rely on. */
static bool is_upper(char c) {
    return c >= 'A' && c <= 'Z';
}

static bool is_lower(char c) {
    return c >= 'a' && c <= 'z';
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
    return is_upper(c) || is_lower(c);
}

static bool is_in_name(char c) {
    return is_letter(c) || is_digit(c) || c == '_' || c == '-' || c == '.';
}

static bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

static bool ends_shell_word(char c) {
    return !c || is_space(c) || strchr(";&|<>)", c);
}

struct range {
    const char *start;
    const char *end;
};

static bool is_listed_as(struct range word, const char *list, bool may_be_longer) {
    size_t length = (size_t)(word.end - word.start);
    for (size_t size; *list; list += size + 1) {
        size = (size_t)(strchr(list, ' ') - list);
        if (size > length || (size < length && !may_be_longer))
            continue;
        const char *tail = word.end - size;
        size_t i = 0;
        while (i < size && (is_upper(tail[i]) ? tail[i] - 'A' + 'a' : tail[i]) == list[i])
            i++;
        if (i == size)
            return true;
    }
    return false;
}

static bool is_listed(struct range word, const char *list) {
    return is_listed_as(word, list, false);
}

/* Names */

/* The next word of API_KEY, api-key or apiKey. Empty after the last. */
static struct range next_word(const char *at, const char *end) {
    while (at < end && !is_letter(*at))
        at++;
    struct range word = {at, at};
    while (word.end < end && is_letter(*word.end) &&
           !(word.end > at && is_lower(word.end[-1]) && is_upper(*word.end)))
        word.end++;
    return word;
}

bool mask_is_secret_name(const char *name, size_t length) {
    const char *end = name + length;
    if (is_listed((struct range){name, end}, "kiln_remote_headers "))
        return true;
    struct range first = next_word(name, end);
    struct range before_last = {name, name};
    struct range last = before_last;
    bool is_secret = false;
    for (struct range word = first; word.start < end; word = next_word(word.end, end)) {
        is_secret |= is_listed_as(word, strong_words, true) ||
                     (is_listed(word, "key ") && is_listed(last, words_before_secret_key));
        before_last = last;
        last = word;
    }
    if (is_secret && is_listed_as(last, strong_words, true))
        return !is_listed(first, "no ask ");
    bool is_working_directory = last.start == first.start && is_listed(last, "pwd ");
    is_secret |= is_listed(last, weak_words) && !is_listed(before_last, words_before_plain_key) &&
                 !is_working_directory;
    return is_secret && !is_listed(first, plain_first_words) && !is_listed(last, plain_last_words);
}

/* `name` is whatever stands before a `=`. */
static bool is_secret_key(struct range name) {
    if (name.start[0] == '-' && name.start[1] == 'D')
        name.start += 2;
    return mask_is_secret_name(name.start, (size_t)(name.end - name.start));
}

/* Whether the word after this one is a secret. A compiler's -DTOKEN, -lsecret or -Wno-token takes
 * no value. */
static bool is_secret_option(struct range name) {
    if (name.end - name.start < 3 || name.start[0] != '-')
        return false;
    if (name.start[1] != '-' && (!is_lower(name.start[1]) || strchr("flmo", name.start[1])))
        return false;
    return !is_listed(next_word(name.start, name.end), plain_first_words) && is_secret_key(name);
}

/* The environment */

static bool is_path(const char *text) {
    const char *at = text + strspn(text, ".~");
    if (*at != '/')
        return false;
    /* A key in base 64 may start with a slash too. */
    do
        at++;
    while (is_lower(*at));
    return *at == '/' || *at == '.' || !*at;
}

/* NULL unless the variable's value is to be masked wherever it turns up. */
static const char *secret_of(const char *variable) {
    const char *equals = strchr(variable, '=');
    if (!equals || strnlen(equals + 1, MIN_VALUE_LENGTH) < MIN_VALUE_LENGTH ||
        !mask_is_secret_name(variable, (size_t)(equals - variable)))
        return NULL;
    struct range value = {equals + 1, equals + strlen(equals)};
    return is_path(value.start) || is_listed(value, common_values) ? NULL : value.start;
}

void mask_init(struct mask *mask, char *const *environment) {
    mask->count = 0;
    mask->rest = NULL;
    for (; environment && *environment && !mask->rest; environment++) {
        const char *value = secret_of(*environment);
        if (value && mask->count == sizeof(mask->values) / sizeof(*mask->values))
            mask->rest = environment;
        else if (value)
            mask->values[mask->count++] = value;
    }
}

/* The end of `value` if it stands at `at`, and otherwise `at`. */
static const char *skip_if_there(const char *at, const char *value) {
    size_t i = 0;
    while (value[i] && value[i] == at[i])
        i++;
    return value[i] ? at : at + i;
}

static const char *later(const char *a, const char *b) {
    return a > b ? a : b;
}

static const char *skip_secret_variable(const struct mask *mask, const char *at) {
    const char *end = at;
    for (size_t i = 0; mask && i < mask->count; i++)
        end = later(end, skip_if_there(at, mask->values[i]));
    for (char *const *variable = mask ? mask->rest : NULL; variable && *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (equals && skip_if_there(at, equals + 1) > end && secret_of(*variable))
            end = skip_if_there(at, equals + 1);
    }
    return end;
}

/* Values */

/* The length of a quotation mark, which may itself be quoted; or 0. */
static size_t quote_length(const char *at) {
    if (at[0] == '\\')
        return at[1] == '"' || at[1] == '\'' ? 2 : 0;
    if (at[0] == '\'' && strncmp(at, "'\\''", 4) == 0)
        return 4;
    return at[0] == '\'' || at[0] == '"';
}

/* Where the quotation that `opening` began is closed, from `at` on; or the end of the text. */
static const char *find_closing(const char *opening, const char *at) {
    size_t length = quote_length(opening);
    while (*at && (quote_length(at) != length || strncmp(at, opening, length) != 0))
        at += quote_length(at) ?: (at[0] == '\\' && at[1] == '\\' ? 2U : 1U);
    return at;
}

static const char *skip_shell_word(const char *start) {
    const char *at = start;
    while (!ends_shell_word(*at)) {
        size_t length = quote_length(at);
        /* Then it closes a quotation that began before this word. */
        if (length && at > start && ends_shell_word(at[length + quote_length(at + length)]))
            break;
        if (length)
            at = find_closing(at, at + length);
        at += length ? quote_length(at) : (at[0] == '\\' && at[1] ? 2U : 1U);
    }
    return at;
}

static const char *skip_blanks(const char *at) {
    while (*at == ' ' || *at == '\t' || (at[0] == '\\' && at[1] == '\n'))
        at += *at == '\\' ? 2 : 1;
    return at;
}

/* Where a pass over a text stands. */
struct scan {
    const char *text;
    bool is_argument;    /* the text is one argument, and no script */
    const char *word;    /* the start of this word: after the latest space or quotation mark */
    const char *opening; /* that quotation mark, unless it opens a script; or NULL */
};

/* -c, -ec, -lc */
static bool is_script_option(const char *text, const char *end) {
    if (end == text || end[-1] != 'c')
        return false;
    while (end > text && is_lower(end[-1]))
        end--;
    return end > text && end[-1] == '-';
}

/* In the argument `PASSWORD=a b` the value has a space. In a script it ends at the space. */
static struct range value_at(const struct scan *scan, struct range name, const char *start) {
    bool leads = name.start == scan->word || *scan->word == '-';
    if (leads && scan->opening)
        return (struct range){start, find_closing(scan->opening, start)};
    if (leads && scan->is_argument && scan->word == scan->text)
        return (struct range){start, start + strlen(start)};
    return (struct range){start, skip_shell_word(start)};
}

/* After the `=` of NAME=, make's NAME:= or CMake's NAME:STRING=. NULL if there is none. */
static const char *skip_assignment(const char *at) {
    if (*at == ':' || *at == '+' || *at == '?')
        for (at++; is_upper(*at);)
            at++;
    return *at == '=' && at[1] != '=' ? at + 1 : NULL;
}

static struct range find_in_header(const struct scan *scan, struct range name) {
    bool is_in_path = name.start > scan->text && name.start[-1] == '/';
    /* Without a space it could be file:line, a Bazel label or a namespace. */
    bool is_certain = name.end[1] != ':' && is_listed_as(name, "authorization -key -token ", true);
    if (is_in_path || (name.end[1] != ' ' && !is_certain) || !is_secret_key(name))
        return (struct range){0};
    struct range value = value_at(scan, name, skip_blanks(name.end + 1));
    if (*value.end == ' ' && is_listed(value, header_schemes))
        value.end = skip_shell_word(skip_blanks(value.end));
    return value;
}

static struct range find_in_json(const char *colon) {
    const char *opening = skip_blanks(colon + 1);
    size_t length = quote_length(opening);
    if (!length)
        return (struct range){0};
    return (struct range){opening + length, find_closing(opening, opening + length)};
}

/* `at` is after "://". A name alone is a token in a web address, but not in ssh://git@host. */
static struct range find_in_url(struct range scheme, const char *at) {
    struct range user = {at, at};
    bool has_colon = false;
    bool may_have_slash = false;
    for (; *at && !is_space(*at) && at - user.start < MAX_URL_USER_LENGTH; at++) {
        if (strchr("/?#\"'", *at) && (!may_have_slash || user.end > user.start))
            break;
        if (*at == '@')
            user.end = at;
        if (*at != ':' || has_colon || user.end > user.start)
            continue;
        has_colon = true;
        may_have_slash = *user.start != '[' && at[1 + strspn(at + 1, "0123456789")] != '/';
    }
    return has_colon || is_listed_as(scheme, "http https ", true) ? user : (struct range){0};
}

/* The secret in `value`, given the word before it. */
static struct range find_after_option(struct range option, struct range value) {
    if (is_listed(option, "-u --user --proxy-user ")) {
        const char *colon = memchr(value.start, ':', (size_t)(value.end - value.start));
        /* Not the user and group of `docker run -u 1000:1000`. */
        bool has_password = colon && !is_digit(*value.start) && colon[1] != '/';
        return has_password ? (struct range){colon + 1, value.end} : (struct range){0};
    }
    bool is_option =
        value.start[0] == '-' && (value.start[1] == '-' || value.end - value.start < 4);
    bool is_borne = is_listed(option, "bearer ") && value.end - value.start >= MIN_VALUE_LENGTH;
    return !is_option && (is_borne || is_secret_option(option)) ? value : (struct range){0};
}

/* The secret that a name announces, or an empty range. */
static struct range find_after_name(const struct scan *scan, struct range name) {
    const char *at = skip_assignment(name.end);
    if (at && is_secret_key(name))
        return value_at(scan, name, at);
    if (at && is_listed(name, "--user --proxy-user "))
        return find_after_option(name, value_at(scan, name, at));
    if (strncmp(name.end, "://", 3) == 0)
        return find_in_url(name, name.end + 3);
    if (*name.end == ':')
        return find_in_header(scan, name);
    at = name.end + quote_length(name.end);
    if (*at == ':')
        return is_secret_key(name) ? find_in_json(at) : (struct range){0};
    const char *next = skip_blanks(at);
    if (next == at || (*name.start != '-' && !is_listed(name, "bearer ")))
        return (struct range){0};
    struct range value = {next, skip_shell_word(next)};
    size_t length = quote_length(next);
    if (length && find_closing(next, next + length) == value.end - length)
        value = (struct range){next + length, value.end - length};
    return find_after_option(name, value);
}

/* Output */

struct output {
    char *text;
    size_t size;
    size_t length;
    bool is_quoted; /* within single quotes */
    bool must_not_grow;
};

static void put_text(struct output *out, const char *text) {
    for (; *text; text++, out->length++)
        if (out->length + 1 < out->size)
            out->text[out->length] = *text;
}

static size_t finish(const struct output *out) {
    if (out->size > 0)
        out->text[out->length < out->size ? out->length : out->size - 1] = '\0';
    return out->length;
}

/* Takes in the character at `at`, which is not masked. */
static void scan_advance(struct scan *scan, const char *at) {
    size_t length = at < scan->word ? 0 : quote_length(at);
    if (!length && !is_space(*at))
        return;
    bool opens_script = length && at > scan->text && at[-1] == ' ' && at[length] != '-' &&
                        is_script_option(scan->text, at - 1);
    scan->word = at + (length ?: 1);
    scan->opening = length && !opens_script ? at : NULL;
}

/* `secret` is one that is known already, or is empty. */
static void put_masked(struct output *out, const struct mask *mask, struct scan *scan,
                       struct range secret) {
    const char *hidden_end = scan->text;
    size_t hidden_count = 0; /* in a row */
    for (const char *at = scan->text; *at; at++) {
        bool starts_name = is_in_name(*at) && (at == scan->text || !is_in_name(at[-1]));
        if (starts_name && at >= hidden_end && (!secret.start || secret.start < at)) {
            struct range name = {at, at};
            while (is_in_name(*name.end))
                name.end++;
            secret = find_after_name(scan, name);
        }
        if (at == secret.start && !is_listed(secret, switches))
            hidden_end = later(hidden_end, secret.end);
        hidden_end = later(hidden_end, skip_secret_variable(mask, at));
        hidden_count = at < hidden_end ? hidden_count + 1 : 0;
        if (hidden_count > 0) {
            if (out->must_not_grow ? hidden_count <= strlen(MASK_TEXT) : hidden_count == 1)
                put_text(out, out->must_not_grow ? "*" : MASK_TEXT);
            continue;
        }
        put_text(out, *at == '\'' && out->is_quoted ? "'\\''" : (char[]){*at, '\0'});
        scan_advance(scan, at);
    }
}

static void put_word(struct output *out, const struct mask *mask, const char *previous,
                     const char *word) {
    struct scan scan = {.text = word, .is_argument = true, .word = word};
    struct range secret = {0};
    if (previous) {
        struct range option = {previous, previous};
        while (is_in_name(*option.end))
            option.end++;
        if (!*option.end) {
            scan.is_argument = *word == '-' || !is_script_option(previous, option.end);
            secret = find_after_option(option, (struct range){word, word + strlen(word)});
        }
    }
    put_masked(out, mask, &scan, secret);
}

size_t mask_text(const struct mask *mask, const char *text, char *ret, size_t size) {
    struct output out = {.text = ret, .size = size};
    put_masked(&out, mask, &(struct scan){.text = text, .word = text}, (struct range){0});
    return finish(&out);
}

size_t mask_word(const struct mask *mask, const char *previous, const char *word, char *ret,
                 size_t size) {
    struct output out = {.text = ret, .size = size};
    put_word(&out, mask, previous, word);
    return finish(&out);
}

size_t mask_join_command(const struct mask *mask, char *const *words, char *ret, size_t size) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_";
    struct output out = {.text = ret, .size = size};
    for (const char *previous = NULL; words && *words; previous = *words++) {
        out.is_quoted = !**words || (*words)[strspn(*words, plain)];
        put_text(&out, previous ? " " : "");
        put_text(&out, out.is_quoted ? "'" : "");
        put_word(&out, mask, previous, *words);
        put_text(&out, out.is_quoted ? "'" : "");
    }
    return finish(&out);
}

void mask_in_place(const struct mask *mask, const char *name, char *text) {
    size_t size = strlen(text) + 1;
    char room[512];
    char *masked = size <= sizeof(room) ? room : malloc(size);
    if (!masked) {
        memset(text, 0, size);
        return;
    }
    struct output out = {.text = masked, .size = size, .must_not_grow = true};
    struct range secret = {0};
    if (name && mask_is_secret_name(name, strlen(name)))
        secret = (struct range){text, text + size - 1};
    put_masked(&out, mask, &(struct scan){.text = text, .word = text}, secret);
    size_t length = finish(&out);
    if (strcmp(masked, text) != 0) {
        memcpy(text, masked, length);
        memset(text + length, 0, size - length);
    }
    if (masked != room)
        free(masked);
}

char *mask_copy(const struct mask *mask, const char *text) {
    size_t size = mask_text(mask, text, NULL, 0) + 1;
    char *copy = malloc(size);
    if (copy)
        mask_text(mask, text, copy, size);
    return copy;
}

char *mask_copy_command(char *const *words) {
    struct mask mask;
    mask_init(&mask, environ);
    size_t size = mask_join_command(&mask, words, NULL, 0) + 1;
    char *copy = malloc(size);
    if (copy)
        mask_join_command(&mask, words, copy, size);
    return copy;
}
