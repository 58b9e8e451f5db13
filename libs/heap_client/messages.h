/* Short names for the messages of heap.proto. */
#pragma once

#include "kiln/heap/v1/heap.rpc.h"

#define HEAP(name) Kiln__Heap__V1__##name
#define HEAP_INIT(NAME) KILN__HEAP__V1__##NAME##__INIT
#define HEAP_ENUM(TYPE, NAME) KILN__HEAP__V1__##TYPE##__##TYPE##_##NAME
