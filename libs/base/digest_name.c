#include "libs/base/digest_name.h"

#include <ctype.h>
#include <stdlib.h>

#include "libs/base/text.h"

int digest_name_parse(const char *text, struct digest_name *ret, struct error *err) {
    struct digest_hex hex;
    struct digest_name name = {0};
    const char *rest = text_after(text, "sha256:") ?: text;
    size_t length = 0;
    for (; length + 1 < sizeof(hex.text) && *rest; rest++)
        hex.text[length++] = (char)tolower((unsigned char)*rest);
    hex.text[length] = '\0';
    name.has_size = *rest == '/' && isdigit((unsigned char)rest[1]);
    if (name.has_size)
        name.size = strtoull(rest + 1, (char **)&rest, 10);
    if (*rest || !digest_from_hex(hex.text, &name.digest))
        return error_set(err, -EINVAL,
                         "\"%.100s\" is no digest: a SHA-256 in hexadecimal, or HASH/SIZE", text);
    *ret = name;
    return 0;
}
