// The other process of the tests: `kiln-gpu-check client DIRECTORY DIGEST`.
#pragma once

// Gets a blob by its descriptor, reads it, and overwrites it with zeros. Then it prints the SHA-256
// of what it read, and holds on until its input ends.
int client_main(const char *directory, const char *digest);
