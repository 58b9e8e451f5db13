#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/catalog/stores.h"
}

namespace {

const stores_layout LAYOUT = {"notes/v1", "kept", "notes/v1/kept"};

TEST(Stores, OnlyTheCacheIsBoundedAndEachHasItsDirectory) {
    Scratch scratch;
    stores_options options = {scratch.root().c_str(), {}, 64 * 1024};
    stores opened;
    ASSERT_EQ(stores_open(&opened, &options, &LAYOUT, nullptr), 0);
    std::string large(128 * 1024, 'x');
    EXPECT_EQ(blobstore_put(opened.durable, "a/large", span_of_text(large.c_str()), nullptr), 0);
    EXPECT_EQ(blobstore_put(opened.cache, "a/large", span_of_text(large.c_str()), nullptr),
              -ENOSPC);
    EXPECT_EQ(blobstore_put(opened.cache, "a/small", span_of_text("x"), nullptr), 0);
    EXPECT_TRUE(std::filesystem::exists(scratch / "notes/v1/kept/objects/a/large"));
    EXPECT_TRUE(std::filesystem::exists(scratch / "notes/v1/cache/objects/a/small"));
    EXPECT_STREQ(stores_backend_name(&opened), "disk");
    stores_cleanup(&opened);
}

TEST(Stores, AnEndpointWithoutABucketIsRefusedBeforeAnythingIsMade) {
    Scratch scratch;
    stores_options options = {scratch.root().c_str(), {nullptr, "http://127.0.0.1:1"}};
    stores opened;
    EXPECT_EQ(stores_open(&opened, &options, &LAYOUT, nullptr), -EINVAL);
    EXPECT_TRUE(std::filesystem::is_empty(scratch.root()));
    stores_cleanup(&opened);
}

} // namespace
