// known [SCALE]
use std::hint::black_box;

#[cfg(own_allocator)]
mod own {
    use std::alloc::{GlobalAlloc, Layout};

    extern "C" {
        fn mmap(at: usize, size: usize, protection: i32, flags: i32, fd: i32, offset: i64) -> *mut u8;
        fn munmap(at: *mut u8, size: usize) -> i32;
    }

    // Under the name that Rust's jemalloc crates give it.
    #[no_mangle]
    #[inline(never)]
    pub unsafe extern "C" fn _rjem_malloc(size: usize) -> *mut u8 {
        std::hint::black_box(mmap(0, size, 3, 0x22, -1, 0))
    }

    #[no_mangle]
    #[inline(never)]
    pub unsafe extern "C" fn _rjem_sdallocx(block: *mut u8, size: usize) {
        std::hint::black_box(munmap(block, size));
    }

    struct Own;

    unsafe impl GlobalAlloc for Own {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            _rjem_malloc(layout.size())
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            _rjem_sdallocx(block, layout.size())
        }
    }

    #[global_allocator]
    static OWN: Own = Own;
}

#[inline(never)]
fn planted_leak(scale: usize) {
    for _ in 0..250 * scale {
        Box::leak(black_box(Box::new([1u8; 4000])));
    }
}

#[inline(never)]
fn churn(scale: usize) {
    for _ in 0..1000 * scale {
        drop(black_box(Vec::<u64>::with_capacity(100)));
    }
}

fn main() {
    let scale = std::env::args().nth(1).map_or(1, |word| word.parse().unwrap());
    churn(scale);
    planted_leak(scale);
}
