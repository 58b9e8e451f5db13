#include "libs/rpc/trouble.h"

#include <stdbool.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

static bool mentions_any(const char *text, const char *const *phrases) {
    for (; *phrases; phrases++)
        if (strstr(text, *phrases))
            return true;
    return false;
}

static const char *reword(const char *text) {
    static const char *const losses[] = {
        "Broken pipe",
        "Connection reset by peer",
        "Socket closed",
        "Stream removed",
        "Transport closed",
        "Endpoint read failed",
        NULL,
    };
    static const char *const timeouts[] = {"timed out", "FD Shutdown", "Timeout occurred", NULL};
    static const char refusal[] = "Failed to connect to remote host: ";
    if (!text_after(text, "connections to all backends failing"))
        return mentions_any(text, losses) ? "the connection was lost; its log may say why" : text;
    if (mentions_any(text, timeouts))
        return "it does not answer";
    if (mentions_any(text, losses))
        return "it closed the connection at once; see whether it wants grpcs:// or a certificate";
    const char *cause = strstr(text, refusal);
    return cause ? cause + strlen(refusal) : text;
}

void trouble_reword(struct error *err) {
    struct error original = *err;
    error_set(err, 0, "%s", reword(original.message));
}
