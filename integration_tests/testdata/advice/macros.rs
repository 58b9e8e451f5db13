//! Each `x` doubles the work of expansion, and nothing is left of it.
macro_rules! twice {
    () => {};
    (x $($rest:tt)*) => {
        twice!($($rest)*);
        twice!($($rest)*);
    };
}

twice!(x x x x x x x x x x x x x x x);
