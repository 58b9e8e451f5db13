/* The name under which a function stands in its source, for C, C++ and Rust.
 *
 * Generic arguments, parameters, return types and the suffixes of clones are dropped. A trait's
 * method is named through its self type. Closures, lambdas and shims fold into their owner.
 *
 *     <shop::Bag<T> as shop::Count<u8>>::count              shop::Bag::count
 *     shop::run()::{lambda(int)#1}::operator()(int) const   shop::run
 *     bool shop::operator< <int>(Bag<int>, Bag<int>)        shop::operator<
 */
#pragma once

#include "libs/base/buffer.h"

/* Appends the path of a demangled symbol and a NUL, which lies outside `size`. */
void function_path(const char *symbol, struct buffer *out);

/* Likewise appends a C++ name with each list of template arguments replaced by <$>. */
void function_template(const char *symbol, struct buffer *out);
