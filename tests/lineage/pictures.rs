//! Renders each scene as instances and as stock entities, and compares the pictures.
//!
//! The pictures are saved in the target directory, under `tmp/pictures`.

/// Declares tests that need an adapter, each of which plays a script on both stages.
macro_rules! picture_tests {
    ($(fn $name:ident($stage:ident) $body:block)+) => {$(
        #[test]
        #[ignore = "needs a Vulkan driver"]
        fn $name() {
            super::stage::compare(stringify!($name), harness::Device::adapter(), |$stage: &mut super::stage::Stage| $body);
        }
    )+};
}

mod animation;
mod blending;
mod changes;
mod compiling;
mod detail;
pub mod devices;
mod everything;
mod fallbacks;
mod files;
mod folding;
mod gpu_work;
mod graphs;
mod horizon;
mod looks;
mod materials;
mod normals;
mod occlusion;
mod parts;
mod passes;
mod promise;
mod scenes;
mod sprites;
mod stage;
mod state;
mod streamed;
mod swarms;
mod tints;
mod views;
