#include "libs/build_log/store_use.h"

void build_log_put_store_use(struct buffer *out, const struct store_use *use) {
    size_t body = build_log_open_record(out, RECORD_STORE_USE);
#define X(member) buffer_put_number(out, use->member);
    STORE_USE_MEMBERS(X)
#undef X
    build_log_close_record(out, body);
}

struct store_use build_log_get_store_use(struct cursor *in) {
    struct store_use use;
#define X(member) use.member = cursor_number(in);
    STORE_USE_MEMBERS(X)
#undef X
    return use;
}
