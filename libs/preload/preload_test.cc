#include <gtest/gtest.h>

#include <string>

extern "C" {
#include "libs/preload/image.h"
#include "libs/preload/list.h"
}

namespace {

TEST(PreloadList, FindsWholeNames) {
    EXPECT_TRUE(preload_list_has("a.so /k.so:b.so", "/k.so"));
    EXPECT_FALSE(preload_list_has(":/x/k.so:/k.so.1:", "/k.so"));
}

std::string without_library(const std::string &list) {
    std::string entry = PRELOAD_PREFIX + list;
    return preload_list_remove(entry.data(), "/k.so") ? entry.c_str() + strlen(PRELOAD_PREFIX)
                                                      : "(unset)";
}

TEST(PreloadList, RemovesOnlyItsOwnLibrary) {
    EXPECT_EQ(without_library("/k.so"), "(unset)");
    EXPECT_EQ(without_library(":/k.so"), "");
    EXPECT_EQ(without_library("a.so:/k.so"), "a.so");
    EXPECT_EQ(without_library("/k.so a.so"), "a.so");
    EXPECT_EQ(without_library("a.so:/k.so:/k.so:b.so"), "a.so:b.so");
    EXPECT_EQ(without_library("/x/k.so:/k.so.1"), "/x/k.so:/k.so.1");
}

TEST(Image, SearchesPathAsExecvpDoes) {
    char path[PATH_MAX];
    setenv("PATH", "/absent:/:/bin", true);
    ASSERT_TRUE(image_search_path("sh", path));
    EXPECT_STREQ(path, "/bin/sh");
    EXPECT_FALSE(image_search_path("etc", path));
    EXPECT_FALSE(image_search_path(std::string(PATH_MAX, '/').c_str(), path));
}

} // namespace
