//! Hands a target to libFuzzer, which `scripts/fuzz` links in.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;

use super::{TARGETS, Target};

type Callback = unsafe extern "C" fn(*const u8, usize) -> c_int;

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(count: *mut c_int, words: *mut *mut *mut c_char, run: Callback)
    -> c_int;
}

static TARGET: OnceLock<Target> = OnceLock::new();

/// A panic cannot unwind out of this, and so aborts. libFuzzer then saves the input.
unsafe extern "C" fn run_one(data: *const u8, length: usize) -> c_int {
    // SAFETY: libFuzzer lends that many bytes for the length of the call.
    let input = if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, length) } };
    TARGET.get().unwrap()(input);
    0
}

/// `FUZZ` has the target's name on its first line, and an argument for libFuzzer on each other.
#[test]
fn drive() {
    let order = std::env::var("FUZZ").unwrap();
    let (_, target, _) = TARGETS.iter().find(|it| Some(it.0) == order.lines().next()).unwrap();
    TARGET.set(*target).unwrap();
    let mut words: Vec<_> = order.lines().map(|it| CString::new(it).unwrap().into_raw()).collect();
    let (mut count, mut words) = (words.len() as c_int, words.as_mut_ptr());
    // SAFETY: these are `count` strings that end in a zero, and all outlive the call.
    assert_eq!(unsafe { LLVMFuzzerRunDriver(&mut count, &mut words, run_one) }, 0);
}
