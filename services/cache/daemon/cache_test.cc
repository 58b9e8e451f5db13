// The recorder and the core together, on a disk whose clock the test moves. Recent kernels stamp
// files so finely that they hide the races of older ones.
#include <fcntl.h>

#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <set>

#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/base/clock.h"
#include "libs/base/sha256.h"
#include "services/cache/action/layout.h"
#include "services/cache/daemon/cache.h"
#include "services/cache/daemon/lookup.h"
#include "services/cache/daemon/store_run.h"
#include "services/cache/daemon/validate/toolchain_digests.h"
#include "services/cache/observer/recorder.h"
}

namespace {

namespace fs = std::filesystem;

// A path's stamp changes only when the test says that the path has, and only to the current tick.
struct CoarseDisk {
    int64_t tick_ns = 4 * NS_PER_MS + 1;
    int64_t now_ns = 1000000000 * NS_PER_SECOND;
    bool keeps_ctime = true;
    std::map<std::string, int64_t> changed_ns;
    std::multiset<std::string> looks;
} coarse;
std::mutex coarse_mutex;

int64_t coarse_now() {
    return coarse.now_ns - coarse.now_ns % coarse.tick_ns;
}

int coarse_look(const char *path, stamp *ret) {
    std::lock_guard<std::mutex> lock(coarse_mutex);
    coarse.looks.insert(path);
    int r = real_disk.look(path, ret);
    // The artifact store checks outputs with the real fstat.
    if (fs::path(path).extension() != ".o")
        ret->mtime_ns = ret->ctime_ns = coarse.changed_ns[path];
    if (r == 0 && S_ISDIR(ret->mode))
        ret->size = 0;
    return r;
}

stamp_proof coarse_proof() {
    return coarse.keeps_ctime ? PROOF_LASTING : PROOF_NONE;
}

const disk coarse_disk = {
    coarse_look,
    coarse_now,
    [](int64_t ns) { coarse.now_ns += ns; },
    [](int, const stamp *, int64_t, bool) { return coarse.keeps_ctime; },
    [](int, const stamp *) { return coarse_proof(); },
    [](const char *, const stamp *) { return coarse_proof(); },
};

class Cache : public testing::Test {
  protected:
    void SetUp() override {
        coarse = {};
        options.dir = state.root().c_str();
        options.disk = &coarse_disk;
        reopen();
        fs::copy_file("/usr/bin/gcc", work / "gcc");
        write("m.c", "int a;");
        write("inc/v.h", "1");
        age();
    }
    void TearDown() override {
        cache_free(core);
    }
    void reopen() {
        cache_free(core);
        ASSERT_EQ(cache_open(&options, &core, nullptr), 0);
    }
    static void age() {
        coarse.now_ns += 10 * NS_PER_SECOND;
    }
    void write(const std::string &name, const std::string &content) {
        if (!fs::exists(work / name) && coarse.keeps_ctime)
            coarse.changed_ns[fs::path(work / name).parent_path()] = coarse_now();
        work.write(name, content);
        if (coarse.keeps_ctime)
            coarse.changed_ns[work / name] = coarse_now();
    }
    query make_query() const {
        return {.command = {command.data(), command.size()}};
    }

    static void open_as_tool(recorder *observer, const std::string &path, int flags) {
        expectation expected = recorder_open(observer, 1, {nullptr, path.c_str()}, flags, 0666);
        AUTO(fd) int fd = open(path.c_str(), flags, 0666);
        recorder_confirm(observer, expected, fd < 0 ? -errno : fd);
    }

    // Plays a compiler that reads m.c, looks for inc/first.h, reads inc/v.h and writes m.o.
    void observe(const std::function<void(recorder *)> &meanwhile = nullptr) {
        recorder_options settings = {
            .disk = options.disk, .directory = work.root().c_str(), .source = "m.c"};
        AUTO(recorder) recorder *observer = nullptr;
        ASSERT_EQ(recorder_new(&settings, &observer), 0);
        recorder_program_started(observer, (work / "gcc").c_str(), {"", 0});
        for (const char *name : {"m.c", "inc/first.h", "inc/v.h"})
            open_as_tool(observer, work / name, O_RDONLY);
        if (meanwhile)
            meanwhile(observer);
        open_as_tool(observer, work / "m.o", O_WRONLY | O_CREAT | O_TRUNC);
        AUTO(buffer) buffer bytes = {};
        refusal = recorder_finish(observer, 0, &bytes);
        observation.assign(bytes.data, bytes.data + bytes.size);
    }

    // Returns whether the run was stored.
    bool compile(const std::function<void(recorder *)> &meanwhile = nullptr) {
        observe(meanwhile);
        uint64_t before = counters_read(cache_counters(core)).miss_count;
        record run = {.search = {.query = make_query(), .subject = "", .output = ""},
                      .start_ns = coarse_now(),
                      .observation = {observation.data(), observation.size()}};
        if (!refusal) {
            EXPECT_EQ(cache_store(core, &run, nullptr, nullptr), 0);
        }
        return counters_read(cache_counters(core)).miss_count > before;
    }
    bool hits() {
        coarse.looks.clear();
        query question = make_query();
        hit found;
        hit_init(&found);
        int r = cache_lookup(core, &question, &found);
        hit_cleanup(&found);
        return r == 1;
    }

    Scratch state;
    Scratch work;
    cache_options options = {};
    cache *core = nullptr;
    std::string command = "gcc -c m.c";
    std::string observation;
    reason refusal = REASON_NONE;
};

TEST_F(Cache, AFileThatChangesTwiceInOneTickIsReadAgain) {
    ASSERT_TRUE(compile());
    write("inc/v.h", "1");
    ASSERT_TRUE(hits());
    write("inc/v.h", "2");
    EXPECT_FALSE(hits());
    age();
    EXPECT_FALSE(hits());
}

TEST_F(Cache, ADirectoryThatChangesTwiceInOneTickIsLookedIntoAgain) {
    ASSERT_TRUE(compile());
    write("inc/unrelated.h", "");
    ASSERT_TRUE(hits());
    write("inc/first.h", "");
    EXPECT_FALSE(hits());
    age();
    EXPECT_FALSE(hits());
    EXPECT_FALSE(hits()) << "the failed check must not have trusted the directory's stamp";
}

TEST_F(Cache, AnEditInTheTickOfTheCompilersReadIsNotStored) {
    write("inc/v.h", "2");
    EXPECT_FALSE(compile([this](recorder *) { write("inc/v.h", "3"); }));
    EXPECT_FALSE(hits());
}

TEST_F(Cache, AFileWrittenJustBeforeTheCompileIsWaitedFor) {
    write("inc/v.h", "2");
    EXPECT_TRUE(compile());
    EXPECT_TRUE(hits());
}

TEST_F(Cache, WholeSecondsAreNotWaitedFor) {
    coarse.tick_ns = NS_PER_SECOND;
    write("inc/v.h", "2");
    EXPECT_FALSE(compile());
    EXPECT_EQ(refusal, REASON_INPUT_CHANGED);
    age();
    EXPECT_TRUE(compile());
}

TEST_F(Cache, AHeaderThatComesAndGoesDuringOneCallIsNoticed) {
    EXPECT_FALSE(compile([](recorder *observer) {
        // Absent when the observer looks, yet the tool's open succeeds.
        recorder_confirm(observer, recorder_open(observer, 1, {nullptr, "brief.h"}, O_RDONLY, 0),
                         3);
    }));
    EXPECT_EQ(refusal, REASON_INPUT_CHANGED);
}

TEST_F(Cache, SoIsOneInADirectoryThatHadLongBeenQuiet) {
    Scratch system;
    EXPECT_FALSE(compile([&system](recorder *observer) {
        std::string path = system / "brief.h";
        expectation expected = recorder_open(observer, 1, {nullptr, path.c_str()}, O_RDONLY, 0);
        EXPECT_EQ(expected.kind, expectation::EXPECT_QUIET_DIRECTORY);
        coarse.changed_ns[system.root()] = coarse_now();
        recorder_confirm(observer, expected, -EINTR);
    }));
    EXPECT_EQ(refusal, REASON_INPUT_CHANGED);
}

TEST_F(Cache, ACallThatIsReportedLateMustStillComeOutTheSame) {
    auto compiles_after = [this](const char *name, const std::function<void()> &change) {
        age();
        stamp then;
        std::string path = work / name;
        bool existed = coarse_look(path.c_str(), &then) == 0;
        change();
        past_call call = {{nullptr, name, true}, NOTE_OPEN, existed ? &then : nullptr, ""};
        return compile([&call](recorder *observer) { recorder_recall(observer, &call); });
    };
    EXPECT_TRUE(compiles_after("late.h", [] {}));
    EXPECT_FALSE(compiles_after("late.h", [this] { write("late.h", "1"); }));
    EXPECT_TRUE(compiles_after("late.h", [] {}));
    EXPECT_FALSE(compiles_after("late.h", [this] { write("late.h", "2"); }));
    EXPECT_FALSE(compiles_after("late.h", [this] { fs::remove(work / "late.h"); }));
    EXPECT_EQ(refusal, REASON_INPUT_CHANGED);
}

TEST_F(Cache, AbsentPathsInAnUnchangedDirectoryAreNotLookedAt) {
    ASSERT_TRUE(compile());
    reopen();
    ASSERT_TRUE(hits());
    EXPECT_EQ(coarse.looks.count(work / "inc/first.h"), 0U);
    EXPECT_EQ(coarse.looks.count(work / "inc/v.h"), 1U) << "a second look means that it was hashed";
    write("inc/unrelated.h", "");
    age();
    for (size_t looks : {1, 0}) {
        ASSERT_TRUE(hits());
        EXPECT_EQ(coarse.looks.count(work / "inc/first.h"), looks);
    }
}

TEST_F(Cache, ALargeOldBinaryGoesByItsStampUntilItsDigestIsKnown) {
    std::string binary = "\177ELF" + std::string(2 << 20, 'a');
    work.write("libLLVM.so", binary);
    // That module also asks an open file for its stamp, so this test needs the real ones.
    static disk later = real_disk;
    later.now_ns = [] { return real_disk.now_ns() + 7200 * NS_PER_SECOND; };
    options.disk = &later;
    reopen();
    ASSERT_TRUE(compile(
        [this](recorder *observer) { open_as_tool(observer, work / "libLLVM.so", O_RDONLY); }));
    EXPECT_TRUE(hits());
    reopen();
    work.write("libLLVM.so", binary);
    EXPECT_TRUE(hits());
    binary.back() = 'b';
    work.write("libLLVM.so", binary);
    EXPECT_FALSE(hits());
}

TEST_F(Cache, ADigestThatWasKeptUnderTheBareStampIsNotTrusted) {
    stamp file = {.device = 1, .inode = 2, .size = 3, .mode = S_IFREG};
    AUTO(buffer) buffer encoded = {};
    stamp_encode(&file, &encoded);
    digest key = sha256_of(buffer_span(&encoded));
    AUTO(fd) int dir_fd = open(options.dir, O_RDONLY | O_DIRECTORY);
    local_store_options settings = {dir_fd};
    AUTO(local_store) local_store *store = nullptr;
    ASSERT_EQ(local_store_new(&settings, &store), 0);
    local_store_set_hint(store, HINT_DIGEST, &key, {&key, sizeof(key)});
    ASSERT_TRUE(fs::exists(state / stored_path_of(DIGESTS_DIR, &key).text));
    toolchain_digests *digests = nullptr;
    ASSERT_EQ(toolchain_digests_new(store, options.disk, &digests), 0);
    EXPECT_FALSE(toolchain_digests_find(digests, &file, &key));
    toolchain_digests_free(digests);
}

TEST_F(Cache, StampsMeanNothingWhereCtimeIsNotKept) {
    coarse.keeps_ctime = false;
    ASSERT_TRUE(compile());
    ASSERT_TRUE(hits());
    write("inc/v.h", "2");
    EXPECT_FALSE(hits());
    write("inc/v.h", "1");
    write("inc/first.h", "");
    EXPECT_FALSE(hits());
}

TEST_F(Cache, OnlyNativeCodeDependsOnTheProcessor) {
    ASSERT_TRUE(compile());
    command = "gcc -march=native -c m.c";
    ASSERT_TRUE(compile());
    command = "a wrapper that adds the flag";
    ASSERT_TRUE(compile([this](recorder *observer) {
        recorder_program_started(observer, (work / "gcc").c_str(), {"gcc\0-march=native", 18});
    }));
    ASSERT_TRUE(hits());
    options.processor.bytes[0] = 1;
    reopen();
    EXPECT_FALSE(hits());
    command = "gcc -march=native -c m.c";
    EXPECT_FALSE(hits());
    command = "gcc -c m.c";
    EXPECT_TRUE(hits());
}

TEST_F(Cache, CommandsThatDoNotFitInMemoryComeFromDisk) {
    options.max_memory_bytes = 100000;
    reopen();
    for (int i = 0; i < 20; i++) {
        command = std::to_string(i);
        ASSERT_TRUE(compile());
    }
    for (int i = 0; i < 20; i++) {
        command = std::to_string(i);
        EXPECT_TRUE(hits());
    }
    fs::remove_all(state / "cache/v1/commands");
    EXPECT_TRUE(hits());
    command = "0";
    EXPECT_FALSE(hits());
}

TEST_F(Cache, StoredFilesStartWithTheirVersion) {
    ASSERT_TRUE(compile());
    reopen();
    std::set<std::string> starts;
    for (const auto &entry : fs::recursive_directory_iterator(state.root())) {
        std::string start(18, '\0');
        if (entry.is_regular_file() && std::ifstream(entry.path()).read(start.data(), 18))
            starts.insert(start[0] == 'K' ? start.substr(0, 9) : start);
    }
    EXPECT_EQ(starts, (std::set<std::string>{"KILNDEPS\x02", "KILNLIST\x01", "KILNMISS\x01",
                                             "KILNUSES\x01", "kiln-cache-stats 1"}));
}

TEST_F(Cache, AMangledObservationDoesNoHarm) {
    observe();
    std::mt19937 chance(1);
    for (int i = 0; i < 3000; i++) {
        std::string mangled =
            observation.substr(0, i % 10 ? std::string::npos : chance() % 200 + 1);
        mangled[chance() % mangled.size()] = static_cast<char>(chance());
        record run = {.search = {.query = make_query(), .subject = "", .output = ""},
                      .observation = {mangled.data(), mangled.size()}};
        ASSERT_EQ(cache_store(core, &run, nullptr, nullptr), 0);
    }
    EXPECT_GT(counters_read(cache_counters(core)).uncached[REASON_CANNOT_OBSERVE], 300U);
}

} // namespace
