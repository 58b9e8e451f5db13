// Catches one panic, and ends with another.
use std::hint::black_box;

#[inline(never)]
fn fail(depth: u32) -> u32 {
    if depth == 1 {
        panic!("sold out");
    }
    black_box(fail(black_box(depth - 1)))
}

#[inline(never)]
fn attempt() -> bool {
    std::panic::catch_unwind(|| fail(black_box(100))).is_err()
}

fn main() {
    std::panic::set_hook(Box::new(|info| eprintln!("{info}")));
    println!("{}", attempt());
    fail(black_box(2));
}
