/* What AWS's own tools take from the environment. An environment here is a span of NAME=VALUE
 * strings that each end in NUL, so that one program can serve callers with different ones. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/error.h"

/* Appends this process's own environment. */
void aws_environment_of_self(struct buffer *out);

/* The first of the variables that is set and not empty, or NULL. `other_name` may be NULL. */
const char *aws_variable(struct span environment, const char *name, const char *other_name);

/* Gives the path in PATH_MAX bytes, with HOME in place of a leading "~". */
void aws_expand_path(struct span environment, const char *path, char *ret);

const char *aws_region(struct span environment);
/* Of Amazon's servers in that region. */
const char *aws_domain(const char *region);

/* Appends `text`, escaped for a URL. Slashes stay if `is_path`. */
void aws_escape(const char *text, bool is_path, struct buffer *out);
/* Copies the text of the first such element, as it stands. Returns whether there is one that fits.
 * `xml` may be NULL. */
bool aws_find_element(const char *xml, const char *element, char *ret, size_t size);
