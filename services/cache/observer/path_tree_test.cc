#include <fcntl.h>

#include <random>

#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/base/cleanup.h"
#include "services/cache/observer/path_tree.h"
}

namespace {

namespace fs = std::filesystem;

std::string random_path(std::mt19937 &chance) {
    static const char *const parts[] = {"a", "b", "c", "a", "b", "file", "..", ".", ""};
    std::string path = parts[chance() % 6];
    for (unsigned i = chance() % 4; i > 0; i--)
        path.append("/").append(parts[chance() % std::size(parts)]);
    return path;
}

void grow(const Scratch &dir, std::mt19937 &chance) {
    for (const char *parent : {"", "a/", "b/", "a/a/"}) {
        dir.write(std::string(parent) + "file", "");
        for (const char *name : {"b", "c"}) {
            std::string target = (chance() % 4 ? "" : dir / "") + random_path(chance);
            if (*parent || *name == 'c')
                fs::create_symlink(target, dir / parent + name);
        }
    }
}

TEST(PathTree, ResolvesRandomPathsAsTheKernelDoes) {
    std::mt19937 chance(1);
    int found_count = 0;
    for (int round = 0; round < 50; round++) {
        Scratch dir;
        grow(dir, chance);
        AUTO(path_tree) path_tree tree = {};
        ASSERT_EQ(path_tree_init(&tree, &real_disk), 0);
        for (int i = 0; i < 200; i++) {
            std::string path = dir / random_path(chance);
            bool follow = chance() % 2;
            resolution found = {};
            ASSERT_EQ(path_tree_resolve(&tree, tree.root, path.c_str(), follow, &found), 0);
            struct stat status = {};
            if (fstatat(AT_FDCWD, path.c_str(), &status, follow ? 0 : AT_SYMLINK_NOFOLLOW) == 0) {
                ASSERT_TRUE(found.complete) << path;
                ASSERT_EQ(found.node->stamp.inode, status.st_ino) << path;
                found_count++;
            } else {
                ASSERT_EQ(found.node->error == -ENOENT, errno == ENOENT) << path;
            }
        }
    }
    EXPECT_GT(found_count, 1000);
}

TEST(PathTree, StopsAtTheKernelsOwnFileSystems) {
    Scratch dir;
    fs::create_symlink("/proc/self", dir / "link");
    AUTO(path_tree) path_tree tree = {};
    ASSERT_EQ(path_tree_init(&tree, &real_disk), 0);
    resolution found = {};
    ASSERT_EQ(path_tree_resolve(&tree, tree.root, (dir / "link/maps").c_str(), true, &found), 0);
    EXPECT_EQ(found.node, nullptr);
    EXPECT_STREQ(found.virtual_path, "/proc/self/maps");
}

} // namespace
