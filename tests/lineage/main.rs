//! Drives real apps through the public API. It is one binary, so that Bevy is linked once.
//!
//! The tests in `pictures` need a Vulkan driver, and run with `-- --ignored pictures`.

mod adopting;
mod allocations;
mod animation;
mod cells;
mod compat;
mod crowds;
mod detail;
mod diagnostics;
mod ecosystem;
mod files;
mod fixture;
mod folded_drawing;
mod groups;
mod hierarchy;
mod inspection;
mod instancing;
mod lending;
mod logs;
mod nearby;
mod networking;
mod one_model;
mod packing;
mod parts;
mod pictures;
mod planar;
mod prefab;
mod process;
mod product;
mod regions;
mod saves;
mod scale;
mod scheduling;
mod search;
mod soak;
mod steady;
mod streaming;
mod swarms;
mod teardown;
mod tints;
mod town;
mod transform;
mod visibility;
