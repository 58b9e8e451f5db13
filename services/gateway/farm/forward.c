#include "services/gateway/farm/forward.h"

#include "services/gateway/farm/listing.h"

/* If the farm has no run at all, "latest" stays, and the replica's error message says so. */
static int resolve_latest(struct relay *relay, struct error *err) {
    static const char *const names[] = {"run_id", "base_run_id", "profile_id", "base_profile_id"};
    if (!relay->request || relay->candidates.list.count == 1)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        char **id = message_text(relay->request, names[i]);
        if (!id || strcmp(*id, "latest") != 0)
            continue;
        int r = listing_find_newest(relay->relays, relay->service, &relay->arena, id, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int forward_start(struct relay *relay, const ProtobufCMessage *request, struct error *err) {
    int r = relay_prepare(relay, request, err);
    if (r < 0)
        return r;
    r = resolve_latest(relay, err);
    if (r < 0)
        return r;
    return relay_connect(relay, err);
}
