/* The files by which a directory is known to belong to a build system. Each list ends in NULL. */
#pragma once

#include <stddef.h>

static const char *const project_files[] = {
    "CMakeLists.txt", "Cargo.toml", "meson.build", "configure", "Makefile", NULL,
};

static const char *const build_files[] = {
    "CMakeCache.txt", "build.ninja", "config.status", ".rustc_info.json", "CACHEDIR.TAG", NULL,
};

/* A build directory that has one of these holds its sources too. */
static const char *const source_files[] = {"CMakeLists.txt", "Cargo.toml", "configure", ".git",
                                           NULL};

/* The directories in which CMake and Meson try the compiler, by their last two components. */
static const char *const probe_directories[] = {"CMakeScratch/TryCompile-*", "CMakeFiles/CMakeTmp",
                                                "meson-private/tmp*", NULL};
/* What such a probe calls its program. */
static const char *const probe_names[] = {"cmTC_*", NULL};
