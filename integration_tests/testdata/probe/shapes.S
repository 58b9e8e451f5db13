/* Functions of the shapes that compilers make only now and then. main's status is 0 if the data in
 * them is intact. */
#define FUNCTION(name) .type name, @function; name:
#define END(name) .size name, . - name

    .text
FUNCTION(lone)
FUNCTION(lone_alias)
    ret
END(lone)
END(lone_alias)

FUNCTION(only_jumps)
    jmp lone
END(only_jumps)

FUNCTION(jumps_if_less)
    cmp $2, %edi
    jl lone
    ret
END(jumps_if_less)

FUNCTION(starts_with_branch)
    jne lone
    ret
END(starts_with_branch)

FUNCTION(jumps_to_register)
    jmp *%r11
END(jumps_to_register)

FUNCTION(jumps_within)
    mov inner_address(%rip), %rax
    jmp *%rax
.Linner:
    call lone
    ret
END(jumps_within)

FUNCTION(leaf_loop)
    dec %edi
    jnz leaf_loop
    ret
END(leaf_loop)

FUNCTION(calling_loop)
    call lone
    dec %edi
    jnz calling_loop
    ret
END(calling_loop)

FUNCTION(starts_locked)
    lock incl counter(%rip)
    ret
END(starts_locked)

FUNCTION(starts_with_vex)
    vzeroupper
    ret
END(starts_with_vex)

FUNCTION(split)
    jmp split.cold
END(split)

/* The kernel takes no probe on port input. Nothing calls it. */
FUNCTION(refused)
    in $0x80, %al
    ret
END(refused)

FUNCTION(reads_itself)
    movzbl 1f(%rip), %eax
    ret
1:  .byte 0xc3
END(reads_itself)

FUNCTION(points_at_itself)
    call lone
    lea 1f(%rip), %rax
    ret
1:  .byte 0xc3
END(points_at_itself)

FUNCTION(jumps_into_instruction)
    jmp 1f + 1
1:  mov $0xc3c3c3c3, %eax
    ret
END(jumps_into_instruction)

FUNCTION(undecodable)
    ret
    .byte 0x06
END(undecodable)

    .globl main
FUNCTION(main)
    call lone_alias
    call only_jumps
    mov $-1, %edi
    call jumps_if_less
    mov $2, %edi
    call jumps_if_less
    cmp $2, %edi
    call starts_with_branch
    cmp $3, %edi
    call starts_with_branch
    lea lone(%rip), %r11
    call jumps_to_register
    call jumps_within
    mov $5, %edi
    call leaf_loop
    mov $2, %edi
    call calling_loop
    call starts_locked
    call starts_with_vex
    call split
    call jumps_into_instruction
    call undecodable
    call points_at_itself
    movzbl (%rax), %edi
    call reads_itself
    xor $0xc3, %edi
    xor $0xc3, %eax
    or %edi, %eax
    ret
END(main)

    .section .text.unlikely, "ax"
FUNCTION(split.cold)
    call lone
    ret
END(split.cold)

    .data
inner_address:
    .quad .Linner
counter:
    .long 0

    .section .note.GNU-stack, "", @progbits
