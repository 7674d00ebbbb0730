//! Prefabs, variants and instances.

mod bad_input;
pub mod copying;
mod editing;
mod folding;
mod hook_state;
mod levels;
mod meddling;
mod model;
mod observers;
mod overrides;
mod ownership;
mod parts;
mod policies;
mod queries;
mod references;
mod refreshing;
mod soundness;
mod spawning;
