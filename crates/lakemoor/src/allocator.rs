//! A credential passes through the tokenizer, the TOML parser and HTTP headers, and each makes copies that we cannot
//! reach. So every small block is wiped when it is freed. Column buffers are larger, and are spared the cost.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

const WIPE_UP_TO_BYTES: usize = 16 * 1024;

pub struct Wiping;

// SAFETY: every call goes on to mimalloc with its caller's guarantees. The only other access is to a block that the
// caller still owns, within its layout.
unsafe impl GlobalAlloc for Wiping {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { MiMalloc.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if layout.size() <= WIPE_UP_TO_BYTES {
            unsafe { block.write_bytes(0, layout.size()) };
        }
        // The compiler must not take the wipe for a dead store.
        unsafe { MiMalloc.dealloc(std::hint::black_box(block), layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        if layout.size() > WIPE_UP_TO_BYTES {
            return unsafe { MiMalloc.realloc(block, layout, new_size) };
        }
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(new_size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
