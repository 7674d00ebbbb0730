//! What every example that draws has in common: its flags, a window if there is a display, and a
//! timed run with a report and a picture if there is none. The benchmarks and the picture tests
//! use the same devices.

mod args;
mod device;
mod draw_counts;
mod gpu_time;
mod gpu_work;
mod offscreen;
mod readback;
mod report;
mod threads;
mod timing;
mod window;

use bevy::prelude::*;

pub use args::Args;
pub use device::Device;
pub use draw_counts::Triangles;
pub use gpu_work::GpuWork;
pub use offscreen::{Offscreen, capture, finish_preparing, stop_pipelining};
pub use readback::{read_texture, wait_for_gpu};
pub use report::resident_bytes;
pub use threads::{choose_executors, compute_on_all_cores, run_systems_on_one_thread};
pub use window::caption;

/// Parses the flags and runs an example, which `setup` adds to the app.
pub fn run(name: &str, setup: impl Fn(&mut App, &Args)) -> AppExit {
    run_with(name, Args::from_env(), setup)
}

/// The same, with flags that have been parsed.
pub fn run_with(name: &str, args: Args, setup: impl Fn(&mut App, &Args)) -> AppExit {
    compute_on_all_cores();
    if args.wants_window() && window::has_display() && Device::find_adapter().is_some() {
        window::run(name, &args, setup)
    } else {
        report::run(name, &args, setup)
    }
}
