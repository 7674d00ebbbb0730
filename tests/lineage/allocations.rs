//! Counts what each test's thread allocates.
#![expect(unsafe_code, reason = "an allocator is an unsafe trait")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    collections::HashMap,
    ffi::c_void,
    mem::ManuallyDrop,
};

/// Return addresses, the innermost first.
type Trace = Vec<*mut c_void>;

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
    static HELD: Cell<isize> = const { Cell::new(0) };
    /// `None` unless they are being collected, and while one is taken, which allocates too.
    static TRACES: Cell<Option<ManuallyDrop<Vec<Trace>>>> = const { Cell::new(None) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        HELD.set(HELD.get() + layout.size().cast_signed());
        if let Some(mut traces) = TRACES.take() {
            // The standard library's backtraces hold a lock while they allocate.
            let mut trace = Trace::new();
            backtrace::trace(|frame| {
                trace.push(frame.ip());
                trace.len() < 48
            });
            traces.push(trace);
            TRACES.set(Some(traces));
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size().cast_signed());
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How often `work` allocates on this thread.
pub fn count(work: impl FnOnce()) -> usize {
    let before = CALLS.get();
    work();
    CALLS.get() - before
}

/// How many more bytes this thread has allocated than it has freed.
pub fn held() -> isize {
    HELD.get()
}

/// The functions of the plugins that allocate on this thread, themselves or through a collection.
pub fn by_plugins(work: impl FnOnce()) -> Vec<String> {
    TRACES.set(Some(ManuallyDrop::default()));
    work();
    let traces = ManuallyDrop::into_inner(TRACES.take().unwrap());
    let mut known = HashMap::new();
    let callers = traces.into_iter().filter_map(|trace| {
        (trace.into_iter()).find_map(|address| {
            known
                .entry(address)
                .or_insert_with(|| caller(address))
                .clone()
        })
    });
    callers
        .filter(|name| name.starts_with("bevy_lineage"))
        .collect()
}

/// The function at an address, unless it is the standard library's, a collection's or the
/// allocator's own.
fn caller(address: *mut c_void) -> Option<String> {
    let mut found = None;
    // What is inlined comes first, and has only its file to tell whose it is.
    backtrace::resolve(address, |symbol| {
        let name = symbol.name().map(|name| format!("{name:#}"));
        found = found.take().or_else(|| match symbol.filename() {
            Some(file) => by_file(&file.to_string_lossy().replace('\\', "/"), &name?),
            None => by_name(&name?),
        });
    });
    found
}

fn by_file(file: &str, name: &str) -> Option<String> {
    const PLUMBING: [&str; 6] = [
        "/library/",
        "/rust/deps/",
        "/hashbrown-",
        "/smallvec-",
        "/backtrace-",
        "/allocations.rs",
    ];
    let owner = if file.contains("/plugins/") {
        "bevy_lineage"
    } else {
        "another crate"
    };
    (!PLUMBING.iter().any(|it| file.contains(it))).then(|| format!("{owner}: {name} in {file}"))
}

/// For code without line tables. A method of a trait counts as its type's.
fn by_name(name: &str) -> Option<String> {
    const PLUMBING: [&str; 8] = [
        "alloc::",
        "core::",
        "std::",
        "hashbrown::",
        "smallvec::",
        "backtrace::",
        "__rust",
        "lineage::allocations::",
    ];
    let path = name.trim_start_matches(['<', '&']);
    let is_of_crate = path.split([' ', '<']).next()?.contains("::");
    (is_of_crate && !PLUMBING.iter().any(|plumbing| path.starts_with(plumbing)))
        .then(|| path.to_owned())
}
