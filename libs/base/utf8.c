#include "libs/base/utf8.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

size_t utf8_encode(unsigned long point, char ret[UTF8_MAX_BYTES]) {
    if (point > 0x10ffff)
        return 0;
    size_t size = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = size; i-- > 1; point >>= 6)
        ret[i] = (char)(0x80 | (point & 0x3f));
    ret[0] = (char)(size == 1 ? point : 0xff00 >> size | point);
    return size;
}

/* The length of the valid character at `bytes`, or 0. */
static int character_length(const uint8_t *bytes) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    int length = bytes[0] >= 0xf8 || bytes[0] < 0xc0 ? 0
                 : bytes[0] >= 0xf0                  ? 4
                 : bytes[0] >= 0xe0                  ? 3
                                                     : 2;
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    if (point < smallest[length] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000))
        return 0;
    return length;
}

void utf8_repair(char *text) {
    for (const char *end = text + strlen(text); text < end;) {
        uint64_t word = UINT64_MAX;
        if (end - text >= 8)
            memcpy(&word, text, sizeof(word));
        bool is_ascii = !(word & UINT64_C(0x8080808080808080));
        int length = is_ascii ? 8 : character_length((const uint8_t *)text);
        if (length == 0)
            *text++ = '?';
        text += length;
    }
}
