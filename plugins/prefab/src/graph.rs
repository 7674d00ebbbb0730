//! What each prefab inherits.
//!
//! Each prefab and each of its parts has a [`Node`]. *Resolving* a node works out, from its own
//! components and children and from its bases, the `values` and the `parts` that instances get.
//! Each value has an *author*: the prefab on which it was set.
//!
//! A variant can be read and edited like any entity, so resolving also gives it copies:
//! - A copy of an inherited component is *held*. Once the user writes it, it is the variant's own.
//!   Once the user removes it, it is *dropped*, and does not come back.
//! - A copy of an inherited part is *generated*, and *stands for* that part. A child of the user's
//!   with the same name can stand for it instead. A generated part has been *offered*, so if it is
//!   missing, the user has despawned it.
//! - A part that a file edits is *claimed*. If its base loses that part, it stays as a *stopgap*
//!   with the values that it has *kept*, until the file has been mended.

pub(crate) mod authoring;
mod blends;
mod inheritors;
mod labels;
mod links;
mod merge;
mod node;
mod placements;
mod receipt;
mod resolve;
mod retire;
mod tags;

pub(crate) use blends::{Blends, free_unused_blends, has_idle_blends, merged_base};
pub(crate) use inheritors::{
    Inheritors, find_unmarked, forget_inheritors, instances_where, note_instances,
};
pub use inheritors::{instances_with_base, marked_base};
pub use labels::{Catalogue, describe_ambiguity, label_of, set_path};
pub(crate) use links::{
    Links, declared_bases, fault_of, hush, is_instance_of, is_pending, is_template, prefab_parent,
    quietly, set_declared_bases,
};
pub use links::{base_of, set_base};
pub use merge::{PartMerger, pair_by};
pub(crate) use node::{Held, Node, Part, Prefabs, Value, age_ticks, hold, kind_of, node, node_mut};
pub use node::{author_of, edited_users, epoch, is_folded, look_source, look_sources};
pub use placements::{group_of, instances_in_groups, set_scene};
pub use receipt::Receipt;
pub use resolve::{InheritedPart, inherited_parts, resolve_after, resolve_edited, resolve_tree};
pub(crate) use resolve::{
    any_edited, is_current, note_edit, resolve, resolve_all, resolve_edited_among, resolve_soon,
};
pub(crate) use retire::{Retired, Retirement};
pub(crate) use tags::{sees, set_tags, touch_tag};
