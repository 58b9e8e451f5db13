#include <gtest/gtest.h>

extern "C" {
#include "libs/base/flags.h"
}

namespace {

class Flags : public testing::Test {
  protected:
    int parse(std::vector<const char *> arguments) {
        flag inner[] = {{"format", FLAG_CHOICE, &format, "text|json", ""}, {}};
        flag flags[] = {
            {"test-name", FLAG_TEXT, &name, "NAME", ""},
            {"test-count", FLAG_NUMBER, &count, "N", ""},
            {nullptr, FLAG_TABLE, inner},
            {"test-switch", FLAG_SWITCH, &on, nullptr, ""},
            {},
        };
        arguments.push_back(nullptr);
        err = {};
        return flags_parse(flags, const_cast<char **>(arguments.data()), &err);
    }
    void TearDown() override {
        unsetenv("KILN_TEST_COUNT");
        unsetenv("KILN_TEST_SWITCH");
    }

    const char *name = "default";
    uint32_t count = 7;
    int format = 0;
    bool on = false;
    error err = {};
};

TEST_F(Flags, TakeValuesInEitherSpelling) {
    ASSERT_EQ(parse({"--test-switch", "--test-name=a=b", "--test-count", "9", "--format", "json"}),
              0);
    EXPECT_STREQ(name, "a=b");
    EXPECT_EQ(count, 9U);
    EXPECT_EQ(format, 1);
    EXPECT_TRUE(on);
}

TEST_F(Flags, TheCommandLineBeatsTheVariableWhichBeatsTheDefault) {
    setenv("KILN_TEST_COUNT", "", 1);
    ASSERT_EQ(parse({}), 0);
    EXPECT_EQ(count, 7U);
    setenv("KILN_TEST_COUNT", "8", 1);
    setenv("KILN_TEST_SWITCH", "1", 1);
    ASSERT_EQ(parse({"--test-switch=false"}), 0);
    EXPECT_EQ(count, 8U);
    EXPECT_FALSE(on);
}

TEST_F(Flags, ErrorsNameTheFlagAndTheValue) {
    const std::pair<const char *, const char *> cases[] = {
        {"--test", "unknown flag --test"},
        {"--test-count", "--test-count needs a value: N"},
        {"--test-count=-1", "--test-count: \"-1\" is not a whole number from 0 to 4294967295"},
        {"--format=js", "--format: \"js\" is not one of text|json"},
        {"stray", "unexpected argument \"stray\""},
    };
    for (auto [argument, message] : cases) {
        EXPECT_EQ(parse({argument}), -EINVAL);
        EXPECT_STREQ(err.message, message);
    }
    setenv("KILN_TEST_COUNT", "4294967296", 1);
    EXPECT_EQ(parse({}), -EINVAL);
    EXPECT_EQ(std::string(err.message).find("KILN_TEST_COUNT: "), 0U);
}

} // namespace
