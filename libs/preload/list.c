#include "libs/preload/list.h"

bool preload_list_has(const char *list, const char *library) {
    for (size_t length; *(list += strspn(list, ": ")); list += length)
        if ((length = strcspn(list, ": ")) == strlen(library) && memcmp(list, library, length) == 0)
            return true;
    return false;
}

bool preload_list_remove(char *entry, const char *library) {
    char *list = strchr(entry, '=') + 1;
    size_t length = strlen(library);
    if (strcmp(list, library) == 0)
        return false;
    for (char *at = list; *at;) {
        size_t own = strcspn(at, ": ");
        char *end = at + own;
        if (own != length || memcmp(at, library, length) != 0)
            at = end + (*end != '\0');
        else if (*end)
            memmove(at, end + 1, strlen(end));
        else
            *(at -= at > list) = '\0';
    }
    return true;
}
