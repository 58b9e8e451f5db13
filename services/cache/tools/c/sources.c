#include "services/cache/tools/c/sources.h"

#include "libs/base/text.h"
#include "services/cache/tools/command.h"

static const char *const source_extensions[] = {
    ".c",    ".i",   ".cc",   ".cp",   ".cxx", ".cpp", ".c++", ".C",   ".CPP",
    ".ii",   ".s",   ".S",    ".sx",   ".m",   ".mi",  ".mm",  ".M",   ".mii",
    ".h",    ".hh",  ".hp",   ".hxx",  ".hpp", ".h++", ".H",   ".HPP", ".tcc",
    ".cppm", ".ccm", ".cxxm", ".c++m", ".ixx", ".pcm", NULL,
};

bool c_is_source(const char *path) {
    return text_matches_any(path_extension(path), source_extensions);
}

bool c_is_preprocessed(const char *path) {
    static const char *const extensions[] = {".s", ".i", ".ii", ".mi", ".mii", NULL};
    return text_matches_any(path_extension(path), extensions);
}
