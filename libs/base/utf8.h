#pragma once

/* Replaces with '?' each byte that is not part of valid UTF-8. Paths may hold any bytes, and a
 * message may be cut short inside a character, but JSON and gRPC carry only UTF-8. */
void utf8_repair(char *text);
