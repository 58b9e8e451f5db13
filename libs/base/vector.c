#include "libs/base/vector.h"

#include <stdint.h>
#include <string.h>

/* Vectors differ in type, so they are copied to and from this one. */
typedef VECTOR(char) any_vector;

void vector_cleanup(void *vector) {
    any_vector any;
    memcpy(&any, vector, sizeof(any));
    free(any.items);
    memset(vector, 0, sizeof(any));
}

bool vector_grow(void *vector, size_t item_size, size_t more) {
    any_vector any;
    memcpy(&any, vector, sizeof(any));
    if (more > SIZE_MAX / 4 / item_size - any.count)
        return false;
    any.capacity = any.count + (more > any.count ? more : any.count) + 4;
    if (!(any.items = realloc(any.items, any.capacity * item_size)))
        return false;
    memcpy(vector, &any, sizeof(any));
    return true;
}

int vector_pad(void *vector, size_t item_size, size_t wanted) {
    any_vector any;
    memcpy(&any, vector, sizeof(any));
    if (wanted > any.capacity && !vector_grow(&any, item_size, wanted - any.count))
        return -ENOMEM;
    memset(any.items + any.count * item_size, 0, (wanted - any.count) * item_size);
    any.count = wanted;
    memcpy(vector, &any, sizeof(any));
    return 0;
}
