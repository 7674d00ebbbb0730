//! Gives a test a process of its own.

use std::{env, process::Command, thread};

const ALONE: &str = "LINEAGE_TEST_ALONE";

/// Whether [`run_alone`] has started this process.
pub fn is_alone() -> bool {
    env::var_os(ALONE).is_some()
}

/// Runs the calling test in a new process, and fails if it does.
pub fn run_alone() {
    let thread = thread::current();
    let test = thread.name().expect("a test's thread has its name");
    let output = Command::new(env::current_exe().unwrap())
        .args(["--include-ignored", "--exact", test])
        .env(ALONE, "")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && report.contains(" 1 passed"),
        "{report}{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
