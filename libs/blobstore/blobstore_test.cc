#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/blobstore/checked.h"
#include "libs/blobstore/disk.h"
#include "libs/blobstore/tiered.h"
}

namespace {

class Blobstore : public testing::Test {
  protected:
    void SetUp() override {
        fast = open("fast");
        slow = open("slow");
    }

    void TearDown() override {
        blobstore_free(tiered);
        blobstore_free(fast);
        blobstore_free(slow);
    }

    blobstore *open(const std::string &name) {
        std::string dir = scratch / name;
        disk_blobstore_options options = {dir.c_str(), 0, &counters};
        blobstore *disk = nullptr;
        EXPECT_EQ(disk_blobstore_new(&options, &disk, nullptr), 0);
        return checked_blobstore_new(disk, &counters);
    }

    void tier(uint32_t trust_seconds) {
        tiered_blobstore_options options = {fast, slow, trust_seconds, &counters};
        tiered = tiered_blobstore_new(&options);
    }

    static int put(blobstore *store, const std::string &content) {
        return blobstore_put(store, "a/key", {content.data(), content.size()}, nullptr);
    }

    static int touch(blobstore *store) {
        uint64_t size;
        return store->touch(store, "a/key", &size, nullptr);
    }

    // From the offset to the end, or the error's name.
    static std::string get(blobstore *store, uint64_t offset = 0) {
        blob_reader *reader = nullptr;
        int r = store->open(store, "a/key", &reader, nullptr);
        std::string content(r < 0 ? 0 : reader->size - offset, '\0');
        if (r == 0)
            r = reader->read(reader, offset, content.data(), content.size(), nullptr);
        blob_reader_free(reader);
        return r < 0 ? strerrorname_np(-r) : content;
    }

    Scratch scratch;
    blob_counters counters = {};
    blobstore *fast = nullptr;
    blobstore *slow = nullptr;
    blobstore *tiered = nullptr;
};

TEST_F(Blobstore, TheFormatIsTheDocumentedOne) {
    ASSERT_EQ(put(fast, "content"), 0);
    std::ifstream file(scratch / "fast/objects/a/key");
    EXPECT_EQ(std::string(std::istreambuf_iterator<char>(file), {}),
              std::string("KILNBLOB\1content"
                          "\x01\x18\x9f\xe0\x04\x20\x83\xd0\xd1\x49\xec\xca\xb4\x07\x66\x14",
                          32));
}

TEST_F(Blobstore, AListHasTheObjectsOfOneDirectory) {
    for (const char *key : {"a/one", "a/two", "ab/three", "b/four"})
        ASSERT_EQ(blobstore_put(slow, key, {"", 0}, nullptr), 0);
    tier(0);
    std::set<std::string> names;
    auto add = [](void *context, const blob_listing *blob, error *) {
        static_cast<std::set<std::string> *>(context)->insert(blob->name);
        return 0;
    };
    ASSERT_EQ(tiered->list(tiered, "none", "", add, &names, nullptr), 0);
    ASSERT_EQ(tiered->list(tiered, "a", "", add, &names, nullptr), 0);
    EXPECT_EQ(names, (std::set<std::string>{"one", "two"}));
}

TEST_F(Blobstore, SizesAroundABlockComeBack) {
    for (size_t size : {0, 1, BLOB_BLOCK_BYTES - 1, +BLOB_BLOCK_BYTES, 2 * BLOB_BLOCK_BYTES + 1}) {
        std::string content;
        for (size_t i = 0; i < size; i++)
            content += static_cast<char>(i % 251);
        ASSERT_EQ(put(fast, content), 0);
        EXPECT_TRUE(get(fast) == content);
        EXPECT_TRUE(get(fast, size / 3) == content.substr(size / 3));
    }
}

TEST_F(Blobstore, AnObjectCutToAnyLengthIsDamaged) {
    for (uintmax_t size = 0; size < 9 + 7 + 16; size++) {
        ASSERT_EQ(put(fast, "content"), 0);
        std::filesystem::resize_file(scratch / "fast/objects/a/key", size);
        EXPECT_EQ(get(fast), "EBADMSG");
        EXPECT_EQ(get(fast), "ENOENT");
    }
    EXPECT_EQ(counters.object_count, 0U);
}

TEST_F(Blobstore, AWriterMustKeepToItsSize) {
    blob_writer *writer = nullptr;
    ASSERT_EQ(fast->create(fast, "a/key", 2, &writer, nullptr), 0);
    EXPECT_EQ(writer->write(writer, {"abc", 3}, nullptr), -EINVAL);
    EXPECT_EQ(writer->write(writer, {"a", 1}, nullptr), 0);
    EXPECT_EQ(writer->commit(writer, nullptr), -EINVAL);
    blob_writer_free(writer);
    EXPECT_EQ(get(fast), "ENOENT");
    EXPECT_TRUE(std::filesystem::is_empty(scratch / "fast/staging"));
}

TEST_F(Blobstore, OnlyAWholeReadFillsTheTier) {
    tier(0);
    ASSERT_EQ(put(slow, "content"), 0);
    EXPECT_EQ(get(tiered, 3), "tent");
    EXPECT_EQ(get(fast), "ENOENT");
    EXPECT_EQ(get(tiered), "content");
    EXPECT_EQ(get(fast), "content");
}

TEST_F(Blobstore, TheSlowStoreSaysWhatIsThere) {
    tier(0);
    ASSERT_EQ(put(tiered, "content"), 0);
    slow->remove(slow, "a/key", nullptr);
    EXPECT_EQ(touch(tiered), -ENOENT);
}

TEST_F(Blobstore, ASightingIsTrustedOnlyWhileTheTierHasTheObject) {
    tier(3600);
    ASSERT_EQ(put(tiered, "content"), 0);
    slow->remove(slow, "a/key", nullptr);
    EXPECT_EQ(touch(tiered), 0);
    fast->remove(fast, "a/key", nullptr);
    EXPECT_EQ(touch(tiered), -ENOENT);
}

} // namespace
