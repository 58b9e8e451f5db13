#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/blobstore/checked.h"
#include "libs/blobstore/disk.h"
#include "libs/direct_s3/objects.h"
#include "libs/store_layout/store_layout.h"
}

namespace {

span span_of(const std::string &text) {
    return {text.data(), text.size()};
}

// A disk has the same interface as a bucket.
class Objects : public testing::Test {
  protected:
    void SetUp() override {
        disk_blobstore_options options = {scratch.root().c_str(), 0, &counters};
        blobstore *disk = nullptr;
        ASSERT_EQ(disk_blobstore_new(&options, &disk, nullptr), 0);
        store = checked_blobstore_new(disk, &counters);
    }

    void TearDown() override {
        blobstore_free(store);
    }

    void plant(const char *area, const blob_id &id, const std::string &content) {
        blob_key key = store_key_of(area, &id, "");
        ASSERT_EQ(blobstore_put(store, key.text, span_of(content), nullptr), 0);
    }

    bool is_missing(const blob_id &id) {
        reapi_blob blob = {id};
        EXPECT_EQ(object_find(store, &blob, nullptr), 0);
        return blob.is_missing;
    }

    Scratch scratch;
    blob_counters counters = {};
    blobstore *store = nullptr;
    const blob_id right = blob_id_of(span_of_text("right"));
};

TEST_F(Objects, OtherBytesUnderABlobsNameAreRefusedAndRemoved) {
    for (const char *content : {"wrong", "longer", ""}) {
        plant(BLOBS_AREA, right, content);
        reapi_blob blob = {right};
        blob.sink = [](void *, span) { return 0; };
        EXPECT_EQ(object_download(store, &blob, nullptr), 0);
        EXPECT_EQ(blob.result, -EBADMSG);
        EXPECT_EQ(object_download(store, &blob, nullptr), 0);
        EXPECT_EQ(blob.result, -ENOENT);
    }
}

TEST_F(Objects, OnlyTheRightBytesAreUploaded) {
    reapi_blob blob = {right, true, span_of_text("wrong")};
    EXPECT_EQ(object_upload(store, &blob, nullptr), -EINVAL);
    EXPECT_TRUE(is_missing(right));
    blob.bytes = span_of_text("right");
    EXPECT_EQ(object_upload(store, &blob, nullptr), 0);
    EXPECT_FALSE(is_missing(right));
}

TEST_F(Objects, AResultKeepsFieldsThatAreNotKnown) {
    // The exit code 1, and then field 1000 with three bytes.
    const std::string message = "\x20\x01\xc2\x3e\x03new";
    plant(ACTIONS_AREA, right, message);
    RE(ActionResult) *result = nullptr;
    ASSERT_EQ(object_get_result(store, &right, &result, nullptr), 0);
    blob_id other = blob_id_of(span_of_text("other"));
    EXPECT_EQ(object_put_result(store, &other, result, nullptr), 0);
    rpc_message_cleanup(&result);

    buffer stored = {};
    blob_key key = store_key_of(ACTIONS_AREA, &other, "");
    EXPECT_EQ(blobstore_read(store, key.text, buffer_sink, &stored, nullptr), 0);
    EXPECT_TRUE(span_equal(buffer_span(&stored), span_of(message)));
    buffer_cleanup(&stored);
}

TEST_F(Objects, WhatIsNoResultIsAMiss) {
    plant(ACTIONS_AREA, right, "\xff\xff");
    RE(ActionResult) *result = nullptr;
    EXPECT_EQ(object_get_result(store, &right, &result, nullptr), -ENOENT);
}

} // namespace
