/* Lets commands under fakeroot share their entries with those outside it.
 *
 * fakeroot preloads a library that makes up the owners of files, which a toolchain ignores. So that
 * library and its directories are left out of the key. The tool still runs under it, and a run with
 * any other code than a toolchain's is then not stored. A hit that would replace a file is
 * declined, since fakeroot would not hear that the old inode is gone. */
#pragma once

/* Returns the variable as it was before fakeroot added to it: `entry` itself if nothing was added,
 * or NULL if nothing is left. The text stays valid. */
const char *fakeroot_leave_out(const char *entry);
