#include <fcntl.h>

#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/base/checksum.h"
#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/sha256.h"
#include "libs/base/staged_file.h"
}

namespace {

TEST(File, HashesOfAFileInManyPiecesAreThePublishedOnes) {
    Scratch dir;
    std::string content(1000000, 'a');
    AUTO(fd) int fd = open(dir.write("file", content).c_str(), O_RDONLY);
    digest name = {};
    ASSERT_EQ(sha256_of_file(fd, &name), 1000000);
    EXPECT_STREQ(digest_to_hex(&name).text,
                 "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
    checksum sum = {};
    ASSERT_EQ(checksum_of_file(fd, &sum), 1000000);
    EXPECT_TRUE(checksum_equal(sum, checksum_of({content.data(), content.size()})));
    EXPECT_FALSE(checksum_equal(sum, checksum_of({content.data(), content.size() - 1})));
}

TEST(File, ReadingStopsAtItsLimit) {
    Scratch dir;
    std::string path = dir.write("file", "12345");
    AUTO(buffer) buffer content = {};
    EXPECT_EQ(file_read(AT_FDCWD, path.c_str(), 5, &content), 0);
    content.size = 0;
    EXPECT_EQ(file_read(AT_FDCWD, path.c_str(), 4, &content), -EFBIG);
}

TEST(StagedFile, AppearsOnCommitAndOtherwiseLeavesNothing) {
    Scratch dir;
    for (bool commit : {false, true}) {
        EXPECT_TRUE(std::filesystem::is_empty(dir.root()));
        AUTO(staged_file) staged_file file = {};
        ASSERT_EQ(staged_file_open(&file, AT_FDCWD, dir.root().c_str(), 0600), 0);
        ASSERT_EQ(fd_write_all(file.fd, {"text", 4}), 0);
        if (commit) {
            ASSERT_EQ(staged_file_commit(&file, (dir / "done").c_str()), 0);
        }
    }
    EXPECT_EQ(std::filesystem::file_size(dir / "done"), 4U);
}

} // namespace
