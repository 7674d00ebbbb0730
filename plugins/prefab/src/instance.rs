//! Instances: spawning them, and keeping them in step with their prefabs.

mod adopt;
mod bases;
mod handed;
mod matching;
mod placement;
mod refresh;
mod spawn;
mod stamp;
mod tags;

pub use adopt::set_base;
pub(crate) use adopt::{
    Loaded, adopt, adopt_clone, adopt_former_prefabs, finish_loading, retry_waiting,
};
pub(crate) use bases::{copy_ordinary_bases, link};
pub(crate) use handed::Handed;
pub(crate) use refresh::copy_from_prefab;
pub use refresh::refresh_instances;
pub(crate) use spawn::spawn_batch;
pub use stamp::base_of;
pub(crate) use stamp::{Stamp, is_root, note_restored, untouched_components};
pub(crate) use tags::{
    find_unmarked, retag_instances, set_marker, set_tags, stop_being_instance, touch_tag,
};
pub use tags::{instances_with_base, marked_base};
