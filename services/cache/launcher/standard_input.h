/* A source that comes on standard input. Its digest goes into the command's key.
 *
 * The launcher only peeks at the bytes: with pread, or with tee from a pipe whose writer has
 * finished. So the tool gets the very stream that it would get bare, and a launcher that gives up
 * has taken nothing from it. A run is stored if it has read all of the stream or none of it, and a
 * hit does the same. */
#pragma once

#include "libs/base/buffer.h"

/* Zero is for a command that does not read it. */
struct standard_input {
    bool is_keyed;
    bool is_pipe;
    struct buffer text;
};

/* Returns false if it is a terminal or a socket, or is too long or too slow to come. */
bool standard_input_peek(struct standard_input *input);
void standard_input_cleanup(struct standard_input *input);

/* After a run: whether it can have seen only `text`, and has then read all of that or none. */
bool standard_input_was_intact(const struct standard_input *input, bool *ret_was_read);
/* Reads it to its end. */
void standard_input_skip(const struct standard_input *input);

/* For a tool that runs a second time: puts a copy of the text in the stream's place. Returns a
 * descriptor by which to put the stream back, or a negative errno. */
int standard_input_lend_copy(const struct standard_input *input);
void standard_input_take_back(int own_fd);
