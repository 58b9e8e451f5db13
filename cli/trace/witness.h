/* An XRay log does not say which binary wrote it, only that program's argv[0]. So every process of
 * a recorded command loads the witness, which leaves a link NAME.INODE to the process's executable
 * in the directory that WITNESS_VARIABLE names.
 *
 * It is loaded by LD_AUDIT and declines to audit, upon which it is unloaded before the program
 * starts. A preloaded library would stay, and AddressSanitizer refuses to run after one. */
#pragma once

#define WITNESS_VARIABLE "KILN_WITNESS_DIR"
