// The store without gRPC. test_store_protocol.py and test_store_limits.py have the server.
#include <zstd.h>

#include <random>

#include "libs/testing/scratch.hh"

extern "C" {
#include "services/store/actions.h"
#include "services/store/resource.h"
#include "services/store/trees.h"
#include "services/store/uploads.h"
}

namespace {

namespace fs = std::filesystem;
using std::string;

constexpr size_t BLOCK_BYTES = 256 << 10;

span span_of(const string &bytes) {
    return {bytes.data(), bytes.size()};
}

blob_id id_of(const string &bytes) {
    return blob_id_of(span_of(bytes));
}

string name_of(const string &bytes) {
    blob_id id = id_of(bytes);
    return blob_name_of(&id).text;
}

string random_bytes(unsigned seed, size_t size) {
    std::minstd_rand random(seed);
    string bytes(size, 0);
    for (char &byte : bytes)
        byte = static_cast<char>(random());
    return bytes;
}

string compress(const string &plain) {
    string packed(ZSTD_compressBound(plain.size()), 0);
    packed.resize(ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1));
    return packed;
}

// --- Messages in protobuf's wire format. The numbers are those of remote_execution.proto.

string varint(size_t number) {
    string bytes;
    for (; number >= 128; number >>= 7)
        bytes += static_cast<char>(number | 128);
    return bytes + static_cast<char>(number);
}

string field(size_t number, const string &content) {
    return varint(number << 3 | 2) + varint(content.size()) + content;
}

string digest_of(const string &blob) {
    return field(1, name_of(blob).substr(0, 64)) + varint(2 << 3) + varint(blob.size());
}

string directory_with_file(const string &blob) {
    return field(1, field(2, digest_of(blob)));
}

string directory_with_directory(const string &blob) {
    return field(2, field(2, digest_of(blob)));
}

string result_with_file(const string &blob) {
    return field(2, field(2, digest_of(blob)));
}

string result_with_tree(const string &blob) {
    return field(3, field(3, digest_of(blob)));
}

// --- Names.

int parse(const string &name, bool is_upload) {
    resource parsed;
    return resource_parse(name.c_str(), is_upload, &parsed, nullptr);
}

TEST(Resource, HasAnInstanceAFormAndABlob) {
    string name = "main/\u00e9 ../x/uploads/u/compressed-blobs/zstd/" + name_of("x") + "/any/more";
    resource parsed;
    ASSERT_EQ(resource_parse(name.c_str(), true, &parsed, nullptr), 0);
    EXPECT_TRUE(span_equal(parsed.instance, span_of_text("main/\u00e9 ../x")));
    EXPECT_TRUE(parsed.is_compressed);
    EXPECT_EQ(blob_name_of(&parsed.id).text, name_of("x"));
}

TEST(Resource, AMalformedNameIsRefused) {
    string blob = name_of("x"), good = "blobs/" + blob, hash = "blobs/" + blob.substr(0, 64);
    string upper = good;
    for (char &letter : upper)
        letter = static_cast<char>(toupper(letter));
    for (const string &bad :
         {string(), string("blobs"), hash, hash + "/-1", hash + "/" + string(20, '9'), upper,
          "blobs/" + upper.substr(6), "compressed-blobs/deflate/" + blob, "blobs/blake3/" + blob,
          "blob/" + blob}) {
        EXPECT_EQ(parse(bad, false), -EINVAL) << bad;
        EXPECT_EQ(parse("uploads/u/" + bad, true), -EINVAL) << bad;
    }
    for (const string &bad :
         {"/" + good, good + "/more", "uploads/u/" + good, string(6000, 'a') + "/" + good})
        EXPECT_EQ(parse(bad, false), -EINVAL) << bad;
    for (const string &bad : {good, "uploads//" + good})
        EXPECT_EQ(parse(bad, true), -EINVAL) << bad;
    EXPECT_EQ(parse(good, false), 0);
    EXPECT_EQ(parse("uploads/u/" + good, true), 0);
}

int parse_digest(string hash, int64_t size) {
    RE(Digest) message = RE_CONSTANT(DIGEST__INIT);
    message.hash = hash.data();
    message.size_bytes = size;
    blob_id id;
    return blob_id_parse(&message, &id, nullptr);
}

TEST(Digest, IsLowerCaseSha256WithASize) {
    EXPECT_EQ(parse_digest(string(64, 'a'), 1), 0);
    EXPECT_EQ(parse_digest(string(64, 'a'), -1), -EINVAL);
    for (const string &bad :
         {string(), string(40, 'a'), string(64, 'A'), string(66, 'a'), "../" + string(61, 'a')})
        EXPECT_EQ(parse_digest(bad, 1), -EINVAL) << bad;
}

// --- A store on disk.

class Store : public testing::Test {
  protected:
    void SetUp() override {
        store_options options = {.dir = scratch.root().c_str()};
        ASSERT_EQ(store_open(&options, &opened, &err), 0) << err.message;
        caller waiting = {[](void *, error *) { return 0; }};
        ASSERT_EQ(instance_init(&part, opened, {}, 0, nullptr, waiting, &err), 0);
    }
    void TearDown() override {
        store_free(opened);
    }

    int write(const string &blob, const string &sent, bool is_compressed) {
        blob_id id = id_of(blob);
        cas_writer writer = {};
        int r = cas_writer_begin(&writer, &part, &id, &err);
        if (r >= 0)
            r = cas_writer_add(&writer, span_of(sent), is_compressed, &err);
        if (r >= 0)
            r = cas_writer_commit(&writer, &err);
        cas_writer_cleanup(&writer);
        return r;
    }
    string put(const string &blob) {
        EXPECT_EQ(write(blob, blob, false), 0) << err.message;
        return blob;
    }
    bool has(const string &blob) {
        blob_id id = id_of(blob);
        return cas_has(&part, &id, &err) == 1;
    }
    // Leaves what it got in `received`.
    int read(const string &blob) {
        blob_id id = id_of(blob);
        received.clear();
        auto append = [](void *text, span bytes) {
            static_cast<string *>(text)->append(static_cast<const char *>(bytes.data), bytes.size);
            return 0;
        };
        return cas_read(&part, &id, 0, id.size, append, &received, &err);
    }

    string put_action() {
        return put(field(1, digest_of(put("a command"))));
    }
    int put_result(const string &action, const string &bytes) {
        blob_id id = id_of(action);
        AUTO(rpc_message)
        RE(ActionResult) *result = build__bazel__remote__execution__v2__action_result__unpack(
            nullptr, bytes.size(), reinterpret_cast<const uint8_t *>(bytes.data()));
        return action_put(&part, &id, result, &err);
    }
    int get_result(const string &action) {
        blob_id id = id_of(action);
        claim memory = {};
        AUTO(rpc_message) RE(ActionResult) *result = nullptr;
        return action_get(&part, &id, &memory, &result, &err);
    }

    string file_of(const string &blob, const char *area = BLOBS_AREA) {
        blob_id id = id_of(blob);
        return string("store/v1/objects/") + instance_key(&part, area, &id).text;
    }
    string content_of(const string &file) {
        std::ostringstream content;
        content << std::ifstream(scratch / file).rdbuf();
        return content.str();
    }
    long staged_count() {
        return std::distance(fs::directory_iterator(scratch / "store/v1/staging"), {});
    }
    bool error_has(const string &words) {
        return strstr(err.message, words.c_str());
    }

    Scratch scratch;
    store *opened = nullptr;
    instance part = {};
    error err = {};
    string received;
    const string data = random_bytes(1, 600000);
};

TEST_F(Store, DataThatIsNotTheBlobIsRefused) {
    for (const string &wrong :
         {data.substr(0, data.size() - 1), data + "x", "x" + data.substr(1)}) {
        EXPECT_EQ(write(data, wrong, false), -EINVAL);
        EXPECT_EQ(write(data, compress(wrong), true), -EINVAL);
    }
    EXPECT_FALSE(has(data));
    EXPECT_EQ(staged_count(), 0);
}

TEST_F(Store, CompressedDataMustBeWholeFrames) {
    auto cut = [](const string &bytes) { return bytes.substr(0, bytes.size() - 1); };
    for (const string &wrong : {data, cut(compress(data)), compress(data) + cut(compress(""))}) {
        EXPECT_EQ(write(data, wrong, true), -EINVAL);
        EXPECT_TRUE(error_has("zstd")) << err.message;
    }
    ASSERT_EQ(write(data, compress(data.substr(0, 100)) + compress(data.substr(100)), true), 0);
    EXPECT_EQ(read(data), 0);
    EXPECT_TRUE(received == data);
}

TEST_F(Store, NoDamagedByteIsServed) {
    const string stored = content_of(file_of(put(data)));
    auto flipped = [&](size_t at) {
        string bytes = stored;
        bytes[at] ^= 1;
        return bytes;
    };
    const std::pair<const char *, string> damages[] = {
        {"head", flipped(8)},
        {"middle", flipped(300000)},
        {"sum", flipped(stored.size() - 1)},
        {"cut", stored.substr(0, stored.size() - 1)},
        {"block cut", stored.substr(0, 9 + BLOCK_BYTES + 32)},
        {"empty", ""},
        {"misfiled", content_of(file_of(put(random_bytes(2, data.size()))))},
    };
    uint64_t count = 0;
    for (const auto &[damage, content] : damages) {
        SCOPED_TRACE(damage);
        scratch.write(file_of(data), content);
        EXPECT_EQ(read(data), -ENOENT);
        EXPECT_TRUE(error_has("damaged")) << err.message;
        EXPECT_EQ(data.compare(0, received.size(), received), 0);
        EXPECT_EQ(opened->blob_counters.damaged_count, ++count);
        EXPECT_FALSE(has(data));
        EXPECT_EQ(read(put(data)), 0);
        EXPECT_TRUE(received == data);
    }
}

TEST_F(Store, ADamagedResultIsAMiss) {
    string action = put_action(), file = file_of(action, ACTIONS_AREA);
    ASSERT_EQ(put_result(action, field(2, field(1, "path") + field(2, digest_of(put("o"))))), 0);
    ASSERT_EQ(get_result(action), 0);
    string stored = content_of(file);
    scratch.write(file, stored.replace(stored.find("path"), 4, "bath"));
    EXPECT_EQ(get_result(action), -ENOENT);
}

TEST_F(Store, AResultNeedsItsActionCommandAndOutputs) {
    EXPECT_EQ(put_result("no action", ""), -EBADFD);
    EXPECT_TRUE(error_has("action")) << err.message;
    EXPECT_EQ(put_result(put(field(1, digest_of("no command"))), ""), -EBADFD);
    EXPECT_TRUE(error_has(name_of("no command"))) << err.message;
    EXPECT_EQ(put_result(put_action(), result_with_file("absent")), -EBADFD);
    EXPECT_EQ(get_result(put_action()), -ENOENT);
}

TEST_F(Store, AMalformedActionOrResultIsRefused) {
    EXPECT_EQ(put_result(put("\xff no action"), ""), -EINVAL);
    string file_with_no_digest = field(2, field(1, "o"));
    string directory_with_no_digest = field(3, field(1, "d"));
    for (const string &result :
         {file_with_no_digest, directory_with_no_digest, result_with_tree(put("\x0a\x7f no tree"))})
        EXPECT_EQ(put_result(put_action(), result), -EINVAL);
    EXPECT_EQ(get_result(put_action()), -ENOENT);
}

TEST_F(Store, AResultIsReturnedOnlyWithAllOfItsBlobs) {
    string tree = field(1, "") + field(2, directory_with_file("in tree"));
    string root = directory_with_directory(put(directory_with_file("below root")));
    const string blobs[] = {"file", "stdout", "stderr", tree, "in tree", root, "below root"};
    for (const string &blob : blobs)
        put(blob);
    string action = put_action();
    string result = result_with_file("file") +
                    field(3, field(3, digest_of(tree)) + field(5, digest_of(root))) +
                    field(6, digest_of("stdout")) + field(8, digest_of("stderr"));
    ASSERT_EQ(put_result(action, result), 0) << err.message;
    uint64_t count = 0;
    for (const string &lost : blobs) {
        SCOPED_TRACE(lost);
        ASSERT_TRUE(fs::remove(scratch / file_of(lost)));
        EXPECT_EQ(get_result(action), -ENOENT);
        EXPECT_TRUE(error_has(name_of(lost))) << err.message;
        EXPECT_EQ(opened->counters.action_incomplete_count, ++count);
        put(lost);
        EXPECT_EQ(get_result(action), 0) << err.message;
    }
}

TEST_F(Store, ATreeThatRepeatsItselfIsWalkedOnce) {
    string below;
    for (int i = 0; i < 200; i++)
        below = put(directory_with_directory(below) + directory_with_directory(below));
    blob_id root = id_of(below);
    int count = 0;
    auto visit = [](void *counter, const blob_id *, const RE(Directory) *directory, error *) {
        *static_cast<int *>(counter) += directory != nullptr;
        return 0;
    };
    EXPECT_EQ(tree_walk_blobs(&part, &root, visit, &count, &err), 0);
    EXPECT_EQ(count, 201);
}

TEST_F(Store, AbandonedUploadsAreBoundedInNumber) {
    uploads *all = uploads_new();
    for (int i = 0; i < 300; i++) {
        string name = "blob " + std::to_string(i);
        blob_id id = id_of(name);
        AUTO(upload) upload *taken = nullptr;
        ASSERT_EQ(upload_take(all, &part, name.c_str(), &id, 0, &taken, &err), 0);
        EXPECT_EQ(upload_add(taken, span_of_text("b"), false, &err), 0);
    }
    EXPECT_EQ(staged_count(), 256);
    uploads_free(all);
}

} // namespace
