//! Each level doubles the instances of `Count::count`.
use std::marker::PhantomData;

pub trait Count {
    fn count<T>(n: u64) -> u64;
}

impl Count for () {
    fn count<T>(n: u64) -> u64 {
        n + 1
    }
}

pub struct Twice<C>(PhantomData<C>);

impl<C: Count> Count for Twice<C> {
    fn count<T>(n: u64) -> u64 {
        C::count::<(T, u8)>(n) + C::count::<(T, i8)>(n)
    }
}

type Sixteen<C> = Twice<Twice<Twice<Twice<C>>>>;

pub fn count(n: u64) -> u64 {
    Sixteen::<Sixteen<Sixteen<()>>>::count::<()>(n)
}
