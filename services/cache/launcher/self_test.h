/* For `kiln doctor`. */
#pragma once

/* Runs `kiln-cc --version` the way a miss runs a compiler. Returns 0 if it could be observed. */
int self_test(void);
