/* Tells the user, once, why a build is slow. */
#pragma once

/* Prints "kiln: MESSAGE" on stderr, unless some launcher has had the same to say about `dir` in the
 * last ten minutes. Every launcher of a build meets the same trouble, so they agree through a file
 * in the temporary directory: KILN_DIR may be what is unwritable. */
void notice_once(const char *dir, const char *format, ...) __attribute__((format(printf, 2, 3)));
