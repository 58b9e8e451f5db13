// The runtime's tests and benchmarks in one program, which needs only a Vulkan loader and a driver.
#include "services/gpu/check/client.hh"
#include "services/gpu/check/rig.hh"

extern "C" {
#include "services/gpu/bench/bench.h"
}

static const char USAGE[] = R"(usage: kiln-gpu-check [test] [GOOGLETEST FLAG...]
       kiln-gpu-check bench [ROUNDS]
       kiln-gpu-check layer DIRECTORY     writes the test layer there

KILN_GPU_DEVICE chooses a device. With KILN_TEST_FULL=1 the random tests take more seeds.
)";

int main(int argc, char **argv) {
    std::string verb = argc > 1 ? argv[1] : "";
    if (verb == "bench" && argc <= 3 && (argc == 2 || atoi(argv[2]) > 0))
        return bench_main(Scratch().root().c_str(), argc == 3 ? atoi(argv[2]) : 41);
    if (verb == "client" && argc == 4)
        return client_main(argv[2], argv[3]);
    if (verb == "layer" && argc == 3) {
        install_layer(argv[2]);
        return 0;
    }
    if (!verb.empty() && verb != "test" && verb.rfind("--gtest_", 0) != 0) {
        fputs(USAGE, verb == "--help" ? stdout : stderr);
        return verb == "--help" ? 0 : 2;
    }
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
