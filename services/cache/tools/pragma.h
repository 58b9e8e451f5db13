/* The words with which a pragma of the compiler's own begins. The agent that looks for them links
 * with nothing else of the tools'. */
#pragma once

#define PRAGMA_NAMESPACE "GCC"
#define OTHER_PRAGMA_NAMESPACE "clang"
