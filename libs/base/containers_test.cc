#include <gtest/gtest.h>

extern "C" {
#include "libs/base/id_map.h"
#include "libs/base/string_table.h"
#include "libs/base/vector.h"
}

namespace {

TEST(Vector, APushedValueSeesTheCountBeforeThePush) {
    VECTOR(size_t) numbers = {};
    for (int i = 0; i < 1000; i++)
        ASSERT_EQ(vector_push(&numbers, numbers.count), 0);
    for (size_t i = 0; i < 1000; i++)
        ASSERT_EQ(numbers.items[i], i);
    vector_cleanup(&numbers);
}

TEST(Vector, ExtendingAddsZerosAndRefusesTheImpossible) {
    VECTOR(int) numbers = {};
    ASSERT_EQ(vector_push(&numbers, 7), 0);
    ASSERT_EQ(vector_extend(&numbers, 100U), 0);
    ASSERT_EQ(vector_extend(&numbers, 3U), 0);
    EXPECT_EQ(vector_extend(&numbers, SIZE_MAX / 2), -ENOMEM);
    std::vector<int> expected = {7};
    expected.resize(100);
    EXPECT_EQ(std::vector<int>(numbers.items, numbers.items + numbers.count), expected);
    vector_cleanup(&numbers);
}

TEST(Vector, CountLeadingFindsEveryBoundary) {
    for (size_t count = 0; count < 20; count++)
        for (size_t boundary = 0; boundary <= count; boundary++)
            ASSERT_EQ(COUNT_LEADING(i, count, i < boundary), boundary);
}

TEST(IdMap, KeepsEveryKeyAsItGrows) {
    id_map map = {};
    EXPECT_EQ(id_map_find(&map, 0), ID_NONE);
    for (uint32_t i = 0; i < 10000; i++)
        ASSERT_EQ(id_map_set(&map, id_pair(i, 0), i), 0);
    for (uint32_t i = 0; i < 10000; i++)
        ASSERT_EQ(id_map_find(&map, id_pair(i, 0)), i);
    EXPECT_EQ(id_map_find(&map, id_pair(1, 1)), ID_NONE);
    id_map_cleanup(&map);
}

TEST(StringTable, HoldsEachStringOnce) {
    string_table table = {};
    EXPECT_EQ(string_table_add(&table, span_of_text("")), 0U);
    uint32_t id = string_table_add(&table, span_of_text("main"));
    EXPECT_NE(string_table_add(&table, span_of_text("mai")), id);
    EXPECT_EQ(string_table_add(&table, {"main\0more", 9}), id);
    EXPECT_STREQ(string_table_text(&table, id), "main");
    string_table_cleanup(&table);
}

} // namespace
