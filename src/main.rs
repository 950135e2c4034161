//! The `marquetry` command.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

/// mimalloc keeps freed memory for a second, which for blocks this large overruns a memory limit.
const HUGE: usize = 32 << 20;

/// mimalloc, except for huge blocks, which the system takes back as soon as they are freed.
struct Allocator;

// SAFETY: a block's size alone picks its allocator, and callers free a block with the size it has.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, block: Layout) -> *mut u8 {
        unsafe { if block.size() < HUGE { MiMalloc.alloc(block) } else { System.alloc(block) } }
    }

    unsafe fn alloc_zeroed(&self, block: Layout) -> *mut u8 {
        unsafe {
            if block.size() < HUGE {
                MiMalloc.alloc_zeroed(block)
            } else {
                System.alloc_zeroed(block)
            }
        }
    }

    unsafe fn dealloc(&self, at: *mut u8, block: Layout) {
        unsafe {
            if block.size() < HUGE {
                MiMalloc.dealloc(at, block)
            } else {
                System.dealloc(at, block)
            }
        }
    }

    unsafe fn realloc(&self, at: *mut u8, block: Layout, size: usize) -> *mut u8 {
        unsafe {
            match (block.size() < HUGE, size < HUGE) {
                (true, true) => MiMalloc.realloc(at, block, size),
                (false, false) => System.realloc(at, block, size),
                _ => {
                    let moved = self.alloc(Layout::from_size_align_unchecked(size, block.align()));
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(at, size.min(block.size()));
                        self.dealloc(at, block);
                    }
                    moved
                }
            }
        }
    }
}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> std::process::ExitCode {
    marquetry::cli::main()
}
