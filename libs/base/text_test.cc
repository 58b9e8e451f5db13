#include <gtest/gtest.h>

extern "C" {
#include "libs/base/error.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"
}

namespace {

TEST(Text, OnlyAFinalStarIsAWildcard) {
    EXPECT_TRUE(text_matches("LC_ALL", "LC_*"));
    EXPECT_TRUE(text_matches("LC_", "LC_*"));
    EXPECT_TRUE(text_matches("", ""));
    EXPECT_FALSE(text_matches("LC", "LC_*"));
    EXPECT_FALSE(text_matches("-cc", "-c"));
    EXPECT_FALSE(text_matches("axb", "a*b"));
}

TEST(Text, APathThatDoesNotFitIsAnError) {
    char path[PATH_MAX];
    EXPECT_EQ(path_format(path, "%*s", PATH_MAX - 1, ""), 0);
    EXPECT_EQ(path_format(path, "%*s", PATH_MAX, ""), -ENAMETOOLONG);
}

TEST(Text, QuantitiesTakeTheLargestUnitThatFits) {
    EXPECT_STREQ(quantity_of_bytes(1023).text, "1023 B");
    EXPECT_STREQ(quantity_of_bytes(3 << 19).text, "1.5 MiB");
    EXPECT_STREQ(quantity_of_ns(0).text, "0 ns");
    EXPECT_STREQ(quantity_of_ns(90000000000).text, "1.5 min");
}

TEST(Utf8, RepairKeepsValidTextAndReplacesTheRest) {
    const std::pair<std::string, std::string> cases[] = {
        {"aé€😀", "aé€😀"},   {"a\xc3", "a?"},         {"\x80\xff", "??"},
        {"\xc0\xaf", "??"}, {"\xed\xa0\x80", "???"}, {"\xf4\x90\x80\x80", "????"},
    };
    for (auto [text, repaired] : cases) {
        utf8_repair(text.data());
        EXPECT_EQ(text, repaired);
    }
}

TEST(Error, ContextGoesBeforeTheCause) {
    error err = {};
    EXPECT_EQ(error_wrap(&err, -ENOENT, "open %s", "run"), -ENOENT);
    error_wrap(&err, -ENOENT, "export");
    EXPECT_STREQ(err.message, "export: open run: No such file or directory");
    EXPECT_EQ(error_wrap(nullptr, -EIO, "ignored"), -EIO);
}

} // namespace
