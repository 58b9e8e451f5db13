/* Quick to assemble, and slow to link. */
.macro function
    .section .text.f\@, "ax"
    .globl f\@
f\@: call main
    call f\@
.endm
.rept 150000
    function
.endr
.section .note.GNU-stack, ""
