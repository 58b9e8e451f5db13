#include <gtest/gtest.h>

extern "C" {
#include "libs/base/arena.h"
#include "libs/base/buffer.h"
#include "libs/base/cleanup.h"
}

namespace {

TEST(Buffer, ValuesComeBackThroughACursor) {
    const uint64_t numbers[] = {0, 127, 128, 1ULL << 63, UINT64_MAX};
    AUTO(buffer) buffer out = {};
    for (uint64_t number : numbers)
        buffer_put_number(&out, number);
    buffer_put_string(&out, "");
    buffer_put_sized(&out, {"a\0b", 3});

    cursor in = cursor_over(buffer_span(&out));
    for (uint64_t number : numbers)
        EXPECT_EQ(cursor_number(&in), number);
    EXPECT_STREQ(cursor_string(&in), "");
    EXPECT_FALSE(cursor_is_done(&in));
    EXPECT_EQ(cursor_sized(&in).size, 3U);
    EXPECT_TRUE(cursor_is_done(&in));
}

TEST(Buffer, OutgrowsBorrowedStorageWithoutLosingBytes) {
    uint8_t storage[4];
    AUTO(buffer) buffer out = {.data = storage, .capacity = sizeof(storage), .borrowed = true};
    buffer_append(&out, "abcd", 4);
    EXPECT_EQ(out.data, storage);
    buffer_printf(&out, "%d", 12);
    EXPECT_STREQ(reinterpret_cast<char *>(out.data), "abcd12");
    EXPECT_EQ(out.size, 6U);
}

TEST(Buffer, AFailureSticks) {
    AUTO(buffer) buffer out = {};
    EXPECT_EQ(buffer_reserve(&out, SIZE_MAX), nullptr);
    buffer_append(&out, "a", 1);
    EXPECT_TRUE(out.failed);
    EXPECT_EQ(out.size, 0U);
}

TEST(Cursor, RefusesMalformedStrings) {
    for (const std::string &bytes : {std::string(""), std::string("\x00", 1), std::string("\x05hi"),
                                     std::string("\x02hi"), std::string("\x03h\0\0", 4)}) {
        cursor in = cursor_over({bytes.data(), bytes.size()});
        EXPECT_STREQ(cursor_string(&in), "");
        EXPECT_TRUE(in.failed);
    }
}

TEST(Cursor, RefusesNumbersThatAreCutShortOrTooLarge) {
    for (const std::string &bytes : {std::string("\x80"), std::string(9, '\xff') + "\x02"}) {
        cursor in = cursor_over({bytes.data(), bytes.size()});
        EXPECT_EQ(cursor_number(&in), 0U);
        EXPECT_TRUE(in.failed);
    }
    cursor in = cursor_over({"\x05", 1});
    EXPECT_EQ(cursor_number_below(&in, 5), 0U);
    EXPECT_TRUE(in.failed);
}

TEST(Arena, GivesAlignedZeroedMemoryAndRefusesOverflow) {
    AUTO(arena) arena memory = {};
    for (size_t size : {1, 3, 100000, 0, 17}) {
        auto *bytes = static_cast<char *>(arena_new_array(&memory, size, 1));
        EXPECT_EQ(reinterpret_cast<uintptr_t>(bytes) % alignof(max_align_t), 0U);
        EXPECT_EQ(std::string(bytes, size), std::string(size, '\0'));
        memset(bytes, 1, size);
    }
    EXPECT_EQ(arena_new_array(&memory, SIZE_MAX / 2, 4), nullptr);
}

TEST(Arena, CopiesABufferThatWasNeverFilled) {
    AUTO(arena) arena memory = {};
    buffer empty = {};
    EXPECT_STREQ(arena_strndup(&memory, reinterpret_cast<const char *>(empty.data), empty.size),
                 "");
}

} // namespace
