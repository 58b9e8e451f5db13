/* Shows at run time that no procedural macro gets hold of a root's path.
 *
 * A macro can learn a path with no system call: from rustc's arguments, from a span's local file,
 * or by having rustc expand env! for it. But the standard library never lends it such a string. It
 * hands over a copy, which code inside the macro's own library makes with the C library's memcpy.
 * That code comes compiled with the toolchain, and is the same whether or not it has symbols.
 *
 * So the rustc that expands a crate (expansion_check.h) gets an agent that also defines memcpy. If
 * a macro's library copies a root's path, the agent reports that the macro knows it. No compile
 * runs with this agent. */
#pragma once

/* What to watch for, each followed by a colon: the roots' paths, and one of rustc's arguments. The
 * agent reads it as it starts, so an observation that lists this variable was made under
 * the watch. */
#define WATCH_VARIABLE "WATCHED_BY_KILN"
