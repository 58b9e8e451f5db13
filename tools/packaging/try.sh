#!/bin/sh
# What a new user does with the installed package. tools/try-fresh runs it.
set -eux
cat >main.c <<'END'
#include <stdio.h>
#include <stdlib.h>
int main(void) { return printf("%d\n", malloc(1 << 24) != NULL) < 0; }
END
printf 'app: main.o\n\tcc -o app main.o\n' >Makefile
make && mv app bare && rm main.o
kiln doctor
kiln build -- make
rm app main.o
kiln build -- make
cmp app bare
kiln cache stats --json | grep -q '"hit_count": *2'
kiln heap run -- ./app
kiln heap top | grep -w main
kiln up
kiln status
kiln down
