// Trees such as no step makes, as a shared store could hold them.
#include <fcntl.h>

#include <vector>

#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "services/cache/launcher/tree_delivery.h"
}

namespace {

namespace fs = std::filesystem;

class Tree : public testing::Test {
  protected:
    void TearDown() override {
        tree_cleanup(&read);
        fd_cleanup(&fd);
    }
    // Paths are relative to `work`, and files are empty. Returns what tree_read does.
    int load(const std::vector<std::pair<std::string, change>> &rows) {
        std::vector<std::string> paths;
        std::vector<change> changes;
        paths.reserve(rows.size());
        for (const auto &[name, row] : rows) {
            paths.push_back(work.root() + "/" + name);
            changes.push_back(row);
            changes.back().path = paths.back().c_str();
        }
        tree written = {.changes = {changes.data(), changes.size()}};
        TearDown();
        fd = file_create_nameless("/tmp");
        EXPECT_EQ(tree_write_head(&written, fd), 0);
        return tree_read(fd, &read);
    }
    bool escapes(const std::string &name, change row = file) {
        EXPECT_EQ(load({{name, row}}), 0);
        std::string directory = work / "step";
        std::string output = work / "declared";
        confinement limits = {directory.c_str(), {output.c_str(), output.size() + 1}};
        return tree_find_escape(&read, &limits);
    }

    static constexpr change file = {.kind = CHANGE_FILE, .mode = 0644, .rank = 1};
    Scratch work;
    Scratch elsewhere;
    tree read = {};
    int fd = -1;
};

TEST_F(Tree, IsConfinedToItsDirectoryAndItsDeclaredOutputs) {
    for (const char *name : {"step/a", "step/.gitignore", "declared", "declared/a"})
        EXPECT_FALSE(escapes(name)) << name;
    for (const char *name : {"step", "stepper/a", "declared2", "step/.git", "step/a/.GIT/config"})
        EXPECT_TRUE(escapes(name)) << name;
    EXPECT_TRUE(escapes("step/a", {.kind = CHANGE_FILE, .mode = 04755}));
}

TEST_F(Tree, HasOnlyNormalPathsAndLinksToItsOwnFiles) {
    for (const char *name : {"a/../b", "a//b", "./a", "a/", "a/.."})
        EXPECT_EQ(load({{name, file}}), -EBADMSG) << name;
    EXPECT_EQ(load({{"a", {.kind = CHANGE_HARD_LINK}}}), -EBADMSG);
    EXPECT_EQ(load({{"a", {.kind = CHANGE_SYMLINK, .target = "/etc/passwd"}},
                    {"b", {.kind = CHANGE_HARD_LINK}}}),
              -EBADMSG);
}

// These bytes never change: stored steps have them.
TEST_F(Tree, OfVersion1IsRead) {
    using namespace std::string_literals;
    // Each has a path, kind, mode, rank, turn, mtime, size, target, original and old state.
    std::string manifest = "\7"s + "\3/a\0\0\xa4\3\1\2\x09\2\1\0\0\2"s + "0123456789abcdef" +
                           "\3/b\0\2\0\0\1\5\0\2a\0\0\1"s;
    std::string bytes = "KILNTREE\1"s + char(manifest.size()) + std::string(7, 0) + manifest + "hi";
    fd = file_create_nameless("/tmp");
    ASSERT_EQ(fd_write_all(fd, {bytes.data(), bytes.size()}), 0);
    ASSERT_EQ(tree_read(fd, &read), 0);
    ASSERT_EQ(read.changes.count, 2U);
    const change &a = read.changes.items[0];
    const change &b = read.changes.items[1];
    EXPECT_EQ(std::tuple(read.start_ns, a.path + ""s, a.kind, a.mode, a.rank, a.mtime_ns, a.old),
              std::tuple(7, "/a", CHANGE_FILE, 0644U, 1U, 9, OLD_CONTENT));
    EXPECT_EQ(bytes.substr(a.offset, a.size), "hi");
    EXPECT_EQ(std::tuple(b.kind, b.target + ""s, b.old),
              std::tuple(CHANGE_SYMLINK, "a", OLD_ABSENT));
}

TEST_F(Tree, WritesThroughNoLink) {
    std::string target = elsewhere.root();
    ASSERT_EQ(load({{"first", file},
                    {"link", {.kind = CHANGE_SYMLINK, .target = target.c_str()}},
                    {"link/a", file}}),
              0);
    EXPECT_LT(tree_deliver(&read, fd, false), 0);
    EXPECT_TRUE(fs::is_empty(work.root()));

    fs::create_directory_symlink(target, work / "link");
    ASSERT_EQ(load({{"link/a", file}}), 0);
    EXPECT_EQ(tree_deliver(&read, fd, false), -ENOTDIR);
    EXPECT_TRUE(fs::is_empty(target));
}

} // namespace
