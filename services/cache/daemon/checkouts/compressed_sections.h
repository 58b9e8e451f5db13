/* Some assemblers and linkers compress debug information without being asked. What they write
 * follows from what they compress, so a search of that stands for a search of the output. */
#pragma once

/* Returns a file that holds the content of each compressed section of an object. Or a negative
 * errno, as for a section that is damaged or very large. */
int compressed_sections_unpack(int fd);
