/* Replaces the secrets in command lines, and in text that may quote one, with "***".
 *
 * A secret is known by the name that it is given to:
 *
 *     PASSWORD=x   -DAPI_KEY=x   --token=x   --token x   X-Api-Key: x   "password": "x"
 *
 * or by its place: `https://x@host`, `Bearer x`, `--user name:x`. These forms are found at any
 * depth of quoting, so also in the script of `sh -c`. Besides, the value of a variable with such a
 * name is masked wherever it turns up, unless it is a path or too common to tell anything.
 *
 * A name is judged by its words, so that TOKENIZER, KEYBOARD and TOKEN_FILE are ordinary. A switch
 * (`1`, `off`, `true`) is never a secret. Masking masked text changes nothing.
 *
 * Only the last three functions allocate. The rest can run inside malloc, and between vfork and
 * exec.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MASK_TEXT "***"

/* The secrets of one environment, which must outlive it. Where there is no environment to go by,
 * as when stored text is shown, pass a NULL mask. */
struct mask {
    const char *values[16];
    size_t count;
    char *const *rest; /* the variables from the first that found no room in `values`; or NULL */
};

/* Accepts a NULL environment. */
void mask_init(struct mask *mask, char *const *environment);

/* Of a variable, a macro, an option without its dashes, or a label. */
bool mask_is_secret_name(const char *name, size_t length);

/* These three cut the result short to fit `size` bytes with the NUL, and return its whole length,
 * as snprintf does. */

/* A line as a shell would take it, or a sentence. */
size_t mask_text(const struct mask *mask, const char *text, char *ret, size_t size);
/* One argument. `previous` is the argument before it, or NULL. */
size_t mask_word(const struct mask *mask, const char *previous, const char *word, char *ret,
                 size_t size);
/* Joins words, up to a NULL, as a shell would take them. Accepts NULL words. */
size_t mask_join_command(const struct mask *mask, char *const *words, char *ret, size_t size);

/* mask_text where the text lies, so a secret of one or two characters gets as many stars. What is
 * left over is zeroed, and a text without a secret is not written to. `name` is that of the label
 * whose value it is, or NULL. */
void mask_in_place(const struct mask *mask, const char *name, char *text);

/* These return memory from malloc, or NULL if there is none. */

char *mask_copy(const struct mask *mask, const char *text);
/* A command of this process, joined and masked by its environment. */
char *mask_copy_command(char *const *words);
