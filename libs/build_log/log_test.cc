#include <gtest/gtest.h>

#include <string>
#include <vector>

extern "C" {
#include "libs/base/cleanup.h"
#include "libs/build_log/files.h"
#include "libs/build_log/store_use.h"
}

namespace {

using namespace std::string_literals;

std::string text_of(span bytes) {
    return {static_cast<const char *>(bytes.data), bytes.size};
}

std::vector<log_record> records_of(const buffer &log) {
    std::vector<log_record> records;
    cursor in = cursor_over(buffer_span(&log));
    for (log_record record; build_log_peek(in.rest, &record) == 1; cursor_take(&in, record.size))
        records.push_back(record);
    EXPECT_TRUE(cursor_is_done(&in));
    return records;
}

TEST(BuildLog, TheBytesOfVersion1StayAsTheyAre) {
    AUTO(buffer) buffer log = {};
    build_begin begin = {1, 2, "make", "/w", 3, 4, 1};
    build_log_put_begin(&log, &begin);
    EXPECT_EQ(text_of(buffer_span(&log)),
              "KILNBUILD\1\xb7\0\x0f\0\0\0\1\2\5make\0\3/w\0\3\4\1\xf0\xff\xff\xff"s);
}

TEST(BuildLog, AnEndComesBackWithEmptyTextsForAbsentOnes) {
    AUTO(buffer) buffer log = {};
    command_end end = {.id = UINT64_MAX, .outcome = OUTCOME_MISS, .cause_text = "a.h changed"};
    end.phases.total_miss_ns = 7;
    build_log_put_end(&log, nullptr, &end);

    cursor in = cursor_over(records_of(log).at(0).body);
    command_end read = build_log_get_end(&in);
    EXPECT_TRUE(cursor_is_done(&in));
    EXPECT_EQ(read.id, UINT64_MAX);
    EXPECT_EQ(read.phases.total_miss_ns, 7U);
    EXPECT_STREQ(read.linker, "");
    EXPECT_STREQ(read.cause_text, "a.h changed");
}

TEST(BuildLog, TheUseOfTheStoreIsStoredInTheOrderOfItsMembers) {
    AUTO(buffer) buffer log = {};
    store_use use = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
    build_log_put_store_use(&log, &use);
    log_record record = records_of(log).at(0);
    EXPECT_EQ(record.type, 9);
    EXPECT_EQ(text_of(record.body), "\1\2\3\4\5\6\7\10\11\12");
}

TEST(BuildLog, ARecordThatWasCutShortIsNeverTakenForWhole) {
    AUTO(buffer) buffer log = {};
    build_log_put_label(&log, "branch", "main");
    std::string whole = text_of(buffer_span(&log));
    for (size_t size = 1; size < whole.size(); size++) {
        log_record record;
        EXPECT_EQ(build_log_peek({whole.data(), size}, &record), 0);
        EXPECT_GT(record.size, size);
        std::string followed = whole.substr(0, size).append(whole).append(whole);
        EXPECT_NE(build_log_peek({followed.data(), followed.size()}, &record), 1) << size;
    }
}

TEST(BuildLog, ATableWritesEachPathOnce) {
    AUTO(buffer) buffer log = {};
    AUTO(path_table) path_table table = {.id = 9};
    for (const std::string &paths : {"/a\0/b\0"s, "/b\0/a\0"s, "/b\0/c\0"s}) {
        command_files files = {.command_id = 1, .inputs = {paths.data(), paths.size()}};
        build_log_put_files(&log, &table, &files);
    }
    std::vector<log_record> records = records_of(log);
    ASSERT_EQ(records.size(), 5U);
    EXPECT_EQ(text_of(records[0].body), "\x09\0\3/a\0\3/b\0"s);
    EXPECT_EQ(text_of(records[3].body), "\x09\2\3/c\0"s);
    EXPECT_EQ(text_of(records[4].body).substr(records[4].body.size - 5), "\2\1\2\0\0"s);
}

} // namespace
