//! Prefabs, variants and instances.

mod bad_input;
mod copying;
mod editing;
mod model;
mod overrides;
mod parts;
mod policies;
mod queries;
mod references;
mod refreshing;
mod spawning;
