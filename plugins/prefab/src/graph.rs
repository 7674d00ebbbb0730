//! What each prefab inherits.
//!
//! Each prefab and each of its parts has a [`Node`]. *Resolving* a node works out, from its own
//! components and children and from its bases, the `values` and the `parts` that instances get.
//! Each value has an *author*: the prefab on which it was set.
//!
//! A variant can be read and edited like any entity, so resolving also gives it copies of what it
//! inherits. Take `Racer`, a variant of `Car`:
//! - Its copy of `Car`'s `Health` is *held*, and follows `Car`. Once the user writes it, it is
//!   `Racer`'s own. Once the user removes it, it is *dropped*, and does not come back.
//! - Its copy of the part `Car/wheel` is *generated*, and *stands for* that part. If the user gives
//!   `Racer` a child named `wheel`, that child stands for the part instead.
//! - Each generated part is noted as *offered*. So an offered part that is missing has been
//!   despawned by the user, and is not generated again.
//! - A tool that edits `Racer/wheel`, such as the loader of prefab files, *claims* it. If `Car`
//!   then loses its wheel, `Racer`'s stays as a *stopgap*, with the values that it had inherited.
//!   Those are *kept* until the tool has edited `Racer` again.
//!
//! `docs/architecture.md` follows one variant through all of this.

pub(crate) mod authoring;
mod blends;
mod defaults;
mod edits;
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
pub use blends::{blend_of, blended_bases, free_blend, is_preview, named_base};
pub(crate) use defaults::{is_left_to_hooks, looks_like_default, note_defaults};
pub(crate) use edits::{Rosters, any_edited};
pub(crate) use inheritors::{
    Inheritors, find_unmarked, forget_inheritors, instances_where, note_instances,
};
pub use inheritors::{instances_with_base, marked_base};
pub use labels::{Catalogue, describe_ambiguity, label_of, set_label};
pub(crate) use links::{
    Links, declared_bases, fault_of, hush, implied_before_link, is_instance_of, is_template,
    prefab_parent, quietly, set_declared_bases,
};
pub use links::{base_of, is_pending, set_base};
pub use merge::{PartMerger, pair_by};
pub(crate) use node::{
    Copies, Held, Node, Part, Prefabs, Standing, Value, age_ticks, hold, kind_of, node, node_mut,
};
pub use node::{
    author_of, edited_users, epoch, is_folded, look_source, look_sources, nests_prefab,
};
pub use placements::{allow_placements, group_of, instances_in_groups};
pub use receipt::Receipt;
pub use resolve::{inherited_parts, resolve_after, resolve_edited, resolve_tree};
pub(crate) use resolve::{
    is_current, note_edit, resolve, resolve_all, resolve_edited_among, resolve_soon,
};
pub(crate) use retire::{Retired, Retirement};
pub(crate) use tags::{sees, set_tags, touch_tag};
