/* kiln symbolize */
#include <ctype.h>
#include <inttypes.h>
#include <poll.h>

#include "cli/feedback.h"
#include "cli/trace/frames.h"
#include "libs/base/text.h"
#include "libs/base/text_file.h"
#include "libs/trace_import/binaries.h"

enum {
    BATCH_ADDRESSES = 1 << 18,
    READ_BYTES = 1 << 16,
    MAX_LINE_BYTES = 4096,
    /* For more of a pipe's addresses. One that is silent for longer may be waiting for answers. */
    PATIENCE_MS = 1,
};

static struct {
    const char *binary;
    struct flag_list debug_dirs;
    bool keeps_mangled;
} settings;

struct symbolizer {
    struct binary_sender sender;
    struct sent_binary binary;
    bool is_json;
    struct json_pages pages;
    VECTOR(uint64_t) addresses;
    uint64_t line_count;
    struct buffer unread;
};

static void symbolizer_cleanup(struct symbolizer *symbolizer) {
    rpc_client_free(symbolizer->sender.client);
    vector_cleanup(&symbolizer->addresses);
    buffer_cleanup(&symbolizer->unread);
    stderr_feedback.progress_end();
}

static int answer(struct symbolizer *symbolizer, struct error *err) {
    TRACE(SymbolizeRequest) question = TRACE_INIT(SYMBOLIZE_REQUEST);
    question.binary_id = symbolizer->binary.id.text;
    question.keep_mangled = settings.keeps_mangled;
    question.addresses = symbolizer->addresses.items;
    question.n_addresses = MOVE_LEAVING(symbolizer->addresses.count, 0);
    struct rpc_client *client = symbolizer->sender.client;
    return symbolizer->is_json ? frames_print_json(client, question, &symbolizer->pages, err)
                               : frames_print(client, question, err);
}

static int add_address(struct symbolizer *symbolizer, const char *word, struct error *err) {
    const char *digits = word[0] == '0' && tolower(word[1]) == 'x' ? word + 2 : word;
    const char *at = digits;
    uint64_t address = 0;
    for (; isxdigit((unsigned char)*at) && address >> 60 == 0; at++)
        address = address << 4 | (uint64_t)(*at <= '9' ? *at - '0' : (*at | ' ') - 'a' + 10);
    if (*at || at == digits)
        return error_set(err, -EINVAL, "\"%.40s\" is no address in hexadecimal", word);
    return vector_push(&symbolizer->addresses, address);
}

/* Takes the whole lines. */
static int parse_lines(struct symbolizer *symbolizer, struct error *err) {
    struct buffer *unread = &symbolizer->unread;
    char *line = (char *)unread->data;
    char *end = line + unread->size;
    for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
        *stop = '\0';
        bool has_nul = strlen(line) < (size_t)(stop - line);
        line = symbolizer->line_count++ ? line : (char *)text_after(line, "\xef\xbb\xbf") ?: line;
        line = text_trim(line);
        int r = has_nul ? error_set(err, -EINVAL, "it has a NUL, as UTF-16 does; save it as UTF-8")
                : *line ? add_address(symbolizer, line, err)
                        : 0;
        if (r < 0)
            return error_wrap(err, r, "line %" PRIu64, symbolizer->line_count);
    }
    memmove(unread->data, line, unread->size = (size_t)(end - line));
    return unread->size < MAX_LINE_BYTES
               ? 0
               : error_set(err, -EINVAL, "line %" PRIu64 " is too long for an address",
                           symbolizer->line_count + 1);
}

static int answer_input(struct symbolizer *symbolizer, struct error *err) {
    int r = 0;
    for (ssize_t size = 1; size != 0 && r == 0;) {
        char *room = buffer_reserve(&symbolizer->unread, READ_BYTES);
        if (!room)
            return -ENOMEM;
        *room = '\n';
        if ((size = read(STDIN_FILENO, room, READ_BYTES)) < 0)
            return error_wrap(err, negative_errno(), "read standard input");
        symbolizer->unread.size += (size_t)size ?: 1;
        r = parse_lines(symbolizer, err);
        /* What came before a wrong line is still answered. */
        if (r < 0 || size == 0 || symbolizer->addresses.count >= BATCH_ADDRESSES ||
            poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, PATIENCE_MS) == 0) {
            int answered = answer(symbolizer, err);
            if (answered < 0)
                return answered;
        }
    }
    return r;
}

static int symbolize(const struct options *options, struct error *err) {
    if (!settings.binary)
        return error_set(err, -EINVAL, "name the program or library with --binary");
    AUTO(symbolizer)
    struct symbolizer symbolizer = {
        {.debug_dirs = &settings.debug_dirs, .feedback = &stderr_feedback},
        .is_json = options->json};
    for (char *const *word = options->operands; *word; word++) {
        int r = add_address(&symbolizer, *word, err);
        if (r < 0)
            return r;
    }
    int r = connect_to_trace(options, &symbolizer.sender.client, err);
    if (r < 0)
        return r;
    r = send_binary(&symbolizer.sender, settings.binary, false, &symbolizer.binary, err);
    stderr_feedback.progress_end();
    if (r < 0)
        return r;
    TRACE(SymbolizeResponse) empty = TRACE_INIT(SYMBOLIZE_RESPONSE);
    if (options->json && (r = json_pages_add(&symbolizer.pages, &empty.base)) < 0)
        return r;
    r = (options->operands[0] ? answer : answer_input)(&symbolizer, err);
    json_pages_finish(&symbolizer.pages);
    return r;
}

static const struct flag flags[] = {
    {"binary", FLAG_TEXT, &settings.binary, "ELF", "The program or library, or its debug file."},
    {"debug-dir", FLAG_LIST, &settings.debug_dirs, "DIR",
     "Look for separate debug files here, before /usr/lib/debug. May be repeated."},
    {"mangled", FLAG_SWITCH, &settings.keeps_mangled, NULL, "Leave names as the linker has them."},
    {0},
};

const struct command symbolize_commands[] = {
    {"symbolize", "Name addresses: function, file, line and column, with inlined calls.", true,
     symbolize,
     "  kiln symbolize --binary ELF [ADDRESS]...\n\n"
     "Addresses are in hexadecimal, as `nm` prints them. Without any, it reads one from each line "
     "of\n"
     "standard input. It prints what llvm-symbolizer does: two lines for each frame, innermost "
     "first,\n"
     "and an empty line after each address.",
     flags},
    {0},
};
