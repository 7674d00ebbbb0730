//! Instances: spawning them, and keeping them in step with their prefabs.
//!
//! A *plan* lists the entities of an instance. The spawner *hands out* the prefab's values by it.
//! To *sync* an instance is to make it what a plan says, except for what is its own, and
//! `ownership` says what that is. A *refresh* syncs what an edit of a prefab has left behind.
//!
//! The plan of a `Folded` prefab leaves out the parts that fold, and has their parent *carry* them.

mod adopt;
mod bases;
mod by_label;
mod differences;
mod enroll;
mod fold;
mod handed;
mod kept;
mod layout;
mod loss;
mod marker;
mod marking;
mod matching;
mod name;
mod observe;
mod overrides;
mod ownership;
mod peers;
mod plan;
mod provenance;
mod recipe;
mod refresh;
mod relatives;
mod release;
mod relink;
mod remains;
mod root;
mod setting_up;
mod spawn;
mod staying;
mod sync;
mod underway;
mod values;

use bevy_ecs::{change_detection::CheckChangeTicks, prelude::*, world::DeferredWorld};

pub(crate) use adopt::{Cloning, adopt, adopt_clone, adopt_former_prefabs, postpone_rebase};
pub(crate) use bases::{copy_ordinary_bases, link};
pub(crate) use by_label::{on_insert_label, update_label, wants_other_bases};
pub use differences::{
    Comparer, Differences, PartFinder, follows_by_field, is_unfinished, may_be_unfinished,
    origin_in_place,
};
pub(crate) use enroll::enroll;
pub use fold::fold_if_whole;
pub(crate) use fold::set_folded;
pub use kept::{keep_part, put_away, release_part, restore_part, why_not_away};
pub use loss::{
    has_lost_attachment, ignore_in_differences, is_attachment, is_derived, is_whole, own_components,
};
pub(crate) use observe::observe_instances;
pub(crate) use overrides::override_component;
pub use overrides::revert_component;
pub(crate) use ownership::disown;
pub(crate) use ownership::{Stamp, note_insert, record_clone};
pub use ownership::{note_restored, note_written};
pub use peers::{Likeness, Peers};
pub use plan::entities_if_folded;
pub use provenance::{Provenance, bases_of, is_private, provenance};
pub use refresh::refresh_instances;
pub(crate) use release::{leave_blends, release_instances};
pub use relink::{are_labels_awaited, awaited_labels, set_loadable_labels};
pub(crate) use relink::{finish_loading, retry_waiting};
pub(crate) use remains::Remains;
pub(crate) use root::{Unready, is_root};
pub use root::{
    announce, awaits_prefab, hold_announcements, is_any_prefab_loading, is_loading, is_part,
    is_prefab_loading, set_incomplete,
};
pub use setting_up::{SettingUp, can_keep, is_keepable};
pub(crate) use spawn::spawn_batch;
pub use staying::{folds_whole, parts_away, staying_parts};
pub use underway::{call_after_work, is_underway, when_idle};
pub use values::{
    Values, give_directive, insert_values, make_instanced, note_given_in_place, spawn_with_values,
};

pub(crate) fn init(world: &mut World) {
    world.init_resource::<handed::Handed>();
    world.init_resource::<ownership::Records>();
    world.init_resource::<plan::Plans>();
    world.init_resource::<marking::UnmarkedSpawns>();
    world.init_resource::<root::Unready>();
    world.init_resource::<underway::Underway>();
}

/// Ages the stored ticks as Bevy ages those of components, so that the two stay comparable.
pub(crate) fn age_ticks(world: &mut DeferredWorld, check: CheckChangeTicks) {
    world.resource_mut::<handed::Handed>().age_ticks(check);
    ownership::note_old_writes(world);
}
