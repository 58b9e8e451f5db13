//! Closures, traits, generics and a panic.
use std::hint::black_box;

struct Bag<T>(Vec<T>);

trait Count<U> {
    fn count(&self, unit: U) -> usize;
}

impl<T> Count<u8> for Bag<T> {
    #[inline(never)]
    fn count(&self, unit: u8) -> usize {
        self.0.len() * black_box(unit) as usize
    }
}

#[inline(never)]
fn sum<T: Into<u64>, I: IntoIterator<Item = T>>(items: I) -> u64 {
    items.into_iter().map(Into::into).sum()
}

#[inline(never)]
fn refuse(n: usize) -> usize {
    assert!(black_box(n) % 10 != 0);
    n
}

#[inline(never)]
fn run() {
    let bag = Bag(vec![1u8, 2, 3]);
    let weigh = |n: usize| bag.count(2) + refuse(n);
    let weigh: &(dyn Fn(usize) -> usize + std::panic::RefUnwindSafe) = black_box(&weigh);
    for n in 0..30 {
        black_box(std::panic::catch_unwind(|| weigh(n)).is_ok());
    }
    black_box(sum(black_box(vec![1u8, 2])));
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    run();
    println!("sold");
}
