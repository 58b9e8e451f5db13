#include "services/cache/observer/step_link.h"

#include <sys/prctl.h>

#include "libs/base/cleanup.h"

enum {
    MAX_GREETING_BYTES = 256 << 10,
};

static bool is_open;

static bool call(struct step_message *message) {
    prctl(STEP_LINK_OPTION, message, 0UL, 0UL, 0UL);
    return message->was_heard;
}

bool step_link_open(struct buffer *ret) {
    struct step_message message = {STEP_GREETING, .answer = buffer_reserve(ret, MAX_GREETING_BYTES),
                                   .answer_size = MAX_GREETING_BYTES};
    is_open = message.answer && call(&message) && message.answer_size > 0;
    ret->size = is_open ? message.answer_size : 0;
    return is_open;
}

bool step_link_is_open(void) {
    return is_open;
}

void step_link_tell(enum step_message_kind kind) {
    step_link_send(kind, &(struct buffer){0});
}

void step_link_send(enum step_message_kind kind, const struct buffer *body) {
    struct step_message message = {STEP_GIVE_UP, .body = {0}};
    if (!body->failed)
        message = (struct step_message){kind, .body = buffer_span(body)};
    if (is_open)
        call(&message);
}

static void send_path(enum step_message_kind kind, const char *path) {
    if (!is_open)
        return;
    AUTO(buffer) struct buffer body = {0};
    buffer_put_string(&body, path);
    step_link_send(kind, &body);
}

void step_link_will_change(const char *path) {
    send_path(STEP_WILL_CHANGE, path);
}

void step_link_has_written(const char *path) {
    send_path(STEP_HAS_WRITTEN, path);
}

void step_link_ask(enum step_message_kind kind, uint64_t number, void *answer, size_t size) {
    if (!is_open)
        return;
    AUTO(buffer) struct buffer body = {0};
    buffer_put_number(&body, number);
    call(&(struct step_message){kind, buffer_span(&body), answer, .answer_size = size});
}
