#include <gtest/gtest.h>

#include <vector>

#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/base/cleanup.h"
#include "services/cache/action/path_search.h"
}

namespace {

// `bin`, `later` and `rival` have a program `as`; `empty` and `other` do not; `gone` is missing.
class PathSearch : public testing::Test {
  protected:
    PathSearch() {
        for (const char *name : {"bin/as", "later/as", "rival/as", "empty/x", "other/x"})
            scratch.write(name, "");
    }

    // Adds a search that looked in these directories just now.
    void search(const std::string &name, search_end end, const std::vector<std::string> &steps) {
        AUTO(buffer) buffer out = {};
        path_search_put_head(name.c_str(), end, steps.size(), &out);
        for (const std::string &step : steps) {
            std::filesystem::path directory = scratch / step;
            path_search_put_step(directory.c_str(), exists(directory / name), &out);
        }
        searches.append(reinterpret_cast<const char *>(out.data), out.size);
    }

    // In `value`, each @ stands for the scratch directory and a slash.
    bool holds(std::string value, const std::string &directory = "empty") {
        for (size_t at = value.size(); at-- > 0;)
            if (value[at] == '@')
                value.replace(at, 1, scratch / "");
        return holds_under(value.c_str(), directory);
    }

    bool holds_under(const char *value, const std::string &directory = "empty") {
        return path_searches_hold({searches.data(), searches.size()}, value,
                                  (scratch / directory).c_str(), &culprit);
    }

    Scratch scratch;
    std::string searches;
    const char *culprit = nullptr;
};

TEST_F(PathSearch, ARunWithoutSearchesTakesAnyPath) {
    EXPECT_TRUE(holds("@rival"));
    EXPECT_TRUE(holds_under(nullptr));
}

TEST_F(PathSearch, HoldsWhileItEndsInTheSameDirectory) {
    search("as", SEARCH_FOUND, {"empty", "bin"});
    for (const char *value : {"@empty:@bin", "@bin:@empty", "@bin", "@other:@gone:@bin",
                              "@bin:@rival", "@empty:@empty:@bin:@bin", "@empty//:@bin/"})
        EXPECT_TRUE(holds(value)) << value;
    for (const char *value :
         {"@rival:@bin", "@empty:@rival/:@bin", "@rival", "@empty:@gone", "", "@bin//"})
        EXPECT_FALSE(holds(value)) << value;
    EXPECT_FALSE(holds_under(nullptr));
}

TEST_F(PathSearch, ARelativeDirectoryStartsFromTheCommands) {
    search("as", SEARCH_FOUND, {"bin"});
    for (const char *value : {".:@bin", ":@bin", "./:@bin", "@other::@bin"}) {
        EXPECT_TRUE(holds(value, "empty")) << value;
        EXPECT_FALSE(holds(value, "rival")) << value;
    }
    EXPECT_FALSE(holds("../rival:@bin"));
    // The tool would know the program by another path.
    EXPECT_FALSE(holds("../bin"));
}

TEST_F(PathSearch, WhatItPassedOverMustTurnUpInTheSameOrder) {
    search("as", SEARCH_FOUND, {"bin", "empty", "later"});
    for (const char *value : {"@bin:@later", "@bin:@bin:@other:@later:@rival"})
        EXPECT_TRUE(holds(value)) << value;
    for (const char *value :
         {"@later:@bin", "@later:@bin:@later", "@later", "@bin", "@bin:@bin", "@bin:@rival:@later"})
        EXPECT_FALSE(holds(value)) << value;
}

TEST_F(PathSearch, AnExhaustedSearchCoversAllOfPath) {
    search("as", SEARCH_EXHAUSTED, {"empty", "gone"});
    EXPECT_TRUE(holds("@other:@gone"));
    EXPECT_FALSE(holds("@empty:@gone:@rival"));
    EXPECT_FALSE(holds("@empty:@gone:", "rival"));

    searches.clear();
    search("as", SEARCH_EXHAUSTED, {"bin", "empty"});
    EXPECT_TRUE(holds("@bin:@other"));
    EXPECT_FALSE(holds("@bin:@rival"));
    EXPECT_FALSE(holds("@empty"));
}

TEST_F(PathSearch, ANameMustStayAbsentThoughItsDirectoryMayGo) {
    search("as", SEARCH_FOUND, {"other", "gone", "bin"});
    std::filesystem::remove_all(scratch / "other");
    EXPECT_TRUE(holds("@other:@gone:@bin"));
    scratch.write("gone/as", "");
    EXPECT_FALSE(holds("@other:@gone:@bin"));
    EXPECT_FALSE(holds("@bin"));
}

TEST_F(PathSearch, LooksThatWereNoSearchIgnorePath) {
    search("as", SEARCH_NONE, {"empty"});
    EXPECT_TRUE(holds("@rival"));
    EXPECT_TRUE(holds_under(nullptr));
    std::filesystem::create_symlink("nowhere", scratch / "empty/as");
    EXPECT_FALSE(holds("@rival"));
}

TEST_F(PathSearch, NamesTheSearchThatGoesAnotherWay) {
    search("as", SEARCH_FOUND, {"bin"});
    search("ld", SEARCH_EXHAUSTED, {"bin"});
    scratch.write("other/ld", "");
    ASSERT_FALSE(holds("@rival:@bin"));
    EXPECT_STREQ(culprit, "as");
    ASSERT_FALSE(holds("@bin:@other"));
    EXPECT_STREQ(culprit, "ld");
}

TEST_F(PathSearch, MalformedBytesNeverHold) {
    search("as", SEARCH_FOUND, {"empty", "bin"});
    ASSERT_TRUE(holds("@bin"));
    const std::string whole = searches;
    std::vector<std::string> damaged = {whole + '\0', std::string(64, '\xff')};
    for (size_t size = 1; size < whole.size(); size++)
        damaged.push_back(whole.substr(0, size));
    const std::pair<search_end, size_t> heads[] = {{SEARCH_END_COUNT, 0}, {SEARCH_NONE, SIZE_MAX}};
    for (auto [end, step_count] : heads) {
        AUTO(buffer) buffer out = {};
        path_search_put_head("as", end, step_count, &out);
        damaged.emplace_back(reinterpret_cast<const char *>(out.data), out.size);
    }
    for (const std::string &bytes : damaged) {
        searches = bytes;
        EXPECT_FALSE(holds("@bin")) << bytes.size();
        relocation nowhere = {};
        AUTO(buffer) buffer out = {};
        path_searches_relocate(&nowhere, {bytes.data(), bytes.size()}, &out);
        EXPECT_TRUE(out.failed) << bytes.size();
    }
}

TEST(PathValue, SplitsAtColonsAndDropsOneFinalSlash) {
    std::vector<std::string> directories;
    for (const char *rest = "/a//::b/:/://:"; rest;) {
        span directory = path_search_next_directory(&rest);
        directories.emplace_back(static_cast<const char *>(directory.data), directory.size);
    }
    EXPECT_EQ(directories, (std::vector<std::string>{"/a/", "", "b", "/", "/", ""}));
}

} // namespace
