//! Sets the plugins beside Bevy's own hierarchy, and ends with a table of the ratios.
//!
//! `cargo bench -- headline` is the quick run. `cargo bench -- propagate` runs a part, and `--features bench_flecs` adds Flecs.

mod animation;
mod bystanders;
mod comparison;
mod crowds;
mod cubes;
mod files;
mod flat;
#[cfg(feature = "bench_flecs")]
mod flecs;
mod folding;
mod frames;
mod growth;
mod headline;
mod limits;
mod looks;
mod packing;
mod parts;
mod plain;
mod prefabs;
mod probes;
mod propagation;
mod saves;
mod search;
mod setup;
mod shared;
mod streaming;

use comparison::Comparisons;

fn main() {
    if probes::answer() {
        return;
    }
    setup::choose_pools();
    let mut comparisons = Comparisons::from_args();
    propagation::traffic(&mut comparisons);
    plain::shapes(&mut comparisons);
    shared::reads(&mut comparisons);
    prefabs::all(&mut comparisons);
    files::all(&mut comparisons);
    frames::all(&mut comparisons);
    folding::all(&mut comparisons);
    looks::all(&mut comparisons);
    animation::all(&mut comparisons);
    parts::all(&mut comparisons);
    search::all(&mut comparisons);
    crowds::all(&mut comparisons);
    flat::all(&mut comparisons);
    cubes::all(&mut comparisons);
    packing::all(&mut comparisons);
    streaming::all(&mut comparisons);
    bystanders::all(&mut comparisons);
    limits::all(&mut comparisons);
    comparisons.print();
    probes::print();
}
