/* Strings of gcc's own code, which its drivers and compilers for every language have. */
#pragma once

#define GCC_DRIVER_MARK "spec failure: unrecognized spec option"
#define GCC_COMPILER_MARKS "6toplev4main", "GGC heuristics: "
