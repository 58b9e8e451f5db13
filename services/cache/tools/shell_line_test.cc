#include <gtest/gtest.h>

extern "C" {
#include "libs/base/cleanup.h"
#include "services/cache/tools/shell_line.h"
}

namespace {

using namespace std::string_literals;

bool only_starts_tool(const std::string &line, bool is_bash = false) {
    const char *const allowed[] = {"PLACE", nullptr};
    std::string arguments = "sh\0-c\0"s + line + '\0';
    AUTO(buffer) buffer variables = {};
    return shell_only_starts_tool({arguments.data(), arguments.size()}, is_bash, allowed,
                                  &variables);
}

TEST(ShellLine, MayHaveQuotesAndRedirections) {
    for (const char *line : {"gcc -c -DA=1,2 \"a b.c\" >/tmp/out 2>&1", "\"$PLACE/gcc\" '$A `b`'",
                             "\"/my tools\"/g++ -DS=\"\\\"(a;b)\\\"\" -Wl,-rpath,\\$ORIGIN"})
        EXPECT_TRUE(only_starts_tool(line)) << line;
}

TEST(ShellLine, MayNotExpandOrRunAnythingElse) {
    for (const char *line :
         {"gcc -DA=$B", "gcc \"$B\"", "gcc \"$PLACES\"", "gcc $PLACE", "gcc \"`date`\"",
          "gcc \"$(date)\"", "gcc *.c", "gcc ~/a.c", "gcc; times", "gcc & times", "gcc\ntimes",
          "gcc | cat", "gcc \"a", "gcc '\\' $B '\\'", "time gcc", "A=/gcc times", ">gcc times", ""})
        EXPECT_FALSE(only_starts_tool(line)) << line;
}

TEST(ShellLine, MayNotMeetAnExportedFunction) {
    EXPECT_TRUE(only_starts_tool("gcc", true));
    setenv("BASH_FUNC_gcc%%", "() { echo $SECONDS; }", true);
    EXPECT_FALSE(only_starts_tool("gcc", true));
    EXPECT_TRUE(only_starts_tool("gcc", false));
    unsetenv("BASH_FUNC_gcc%%");
}

} // namespace
