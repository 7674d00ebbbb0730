//! Lets the crate that can name one of Bevy's assets tell the file format how to spell it.

use bevy_reflect::{Reflect, TypeInfo};

/// Type data for an asset that reflection cannot take apart. A file has a value of another type in
/// its place.
#[derive(Clone)]
pub struct ReflectWrittenAs {
    /// That other type.
    pub type_info: &'static TypeInfo,
    /// Makes one from the asset.
    pub write: fn(&dyn Reflect) -> Option<Box<dyn Reflect>>,
    /// Makes the asset from one.
    pub read: fn(Box<dyn Reflect>) -> Option<Box<dyn Reflect>>,
}
