//! Finds the instances that have moved, a table at a time, and writes their updates.

use bevy_camera::visibility::InheritedVisibility;
use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_lineage_groups::internal::{
    BLOCK, ChangeWindow, TableRef, for_each_parallel, set_bits, with_wide_vectors,
};
use bevy_lineage_prefab::{
    Instanced, Prefab,
    internal::{SwarmRef, look_source, marked_base},
};
use bevy_mesh::{Mesh3d, MeshTag};
use bevy_transform::components::GlobalTransform;
use wgpu::WriteOnly;

use super::{
    layout::Update,
    mapped::{fill, share_out},
};
use crate::{
    slots::{Member, NONE, Slots},
    swarm_slots::{PartSlots, SwarmSlots},
    swarms::is_visible,
};

const BLOCKS_PER_JOB: usize = 32;
/// The most updates that one job writes.
pub(super) const JOB: usize = BLOCK * BLOCKS_PER_JOB;
const PARALLEL_TICKS: usize = 1 << 17;
const PARALLEL_UPDATES: usize = 1 << 13;
const UPDATE_BYTES: usize = size_of::<Update>();

/// Some rows of one table.
pub(super) struct Rows<'w> {
    entities: &'w [Entity],
    transforms: &'w [GlobalTransform],
    visibilities: Option<&'w [InheritedVisibility]>,
    tags: Option<&'w [MeshTag]>,
    ticks: [&'w [Tick]; 3],
    changed: [u64; BLOCKS_PER_JOB],
    count: usize,
}

/// Some members of one swarm.
pub(super) struct Members<'w> {
    placed: &'w PartSlots,
    /// `None` if it is hidden, or has gone since it got its slots.
    swarm: Option<SwarmRef<'w>>,
    tag: u32,
    indices: core::ops::Range<usize>,
}

impl Members<'_> {
    #[inline]
    fn update(&self, index: usize) -> Update {
        let (slot, serial) = self.placed.slots[index];
        let Some(swarm) = self.swarm.filter(|swarm| index < swarm.transforms.len()) else {
            return Update::clear(slot);
        };
        Update {
            transform: Update::rows_of(&self.placed.part.place(&swarm.transforms[index]).into()),
            slot,
            group: self.placed.group,
            tag: self.tag,
            is_new: (serial != Some(swarm.serials[index]) || self.placed.shown == Some(false))
                .into(),
        }
    }
}

/// A share of the frame's updates.
#[expect(
    clippy::large_enum_variant,
    reason = "nearly all jobs are of the large kind"
)]
pub(super) enum Job<'w> {
    Changed(Rows<'w>),
    Members(Members<'w>),
    Pending(&'w [(Entity, bool)]),
    Vacated(&'w [u32]),
    Ready(&'w [Update]),
}

#[inline(always)]
fn update_of(
    member: Member,
    transform: &GlobalTransform,
    visibility: Option<&InheritedVisibility>,
    tag: Option<&MeshTag>,
    is_new: bool,
) -> Update {
    let visible = visibility.is_none_or(|visibility| visibility.get());
    Update {
        transform: Update::rows_of(transform),
        slot: member.slot,
        group: if visible { member.group } else { NONE },
        tag: tag.map_or(0, |tag| tag.0),
        is_new: is_new.into(),
    }
}

/// The update that gives an entity's slot what the entity has now.
pub(super) fn present_update(world: &World, slots: &Slots, entity: Entity, is_new: bool) -> Update {
    let read = |found: EntityRef| {
        Some(update_of(
            slots.get(entity),
            found.get()?,
            found.get(),
            found.get(),
            is_new,
        ))
    };
    world
        .get_entity(entity)
        .ok()
        .and_then(read)
        .unwrap_or(Update::clear(slots.get(entity).slot))
}

impl Rows<'_> {
    fn scan(&mut self, window: ChangeWindow) {
        for ticks in self.ticks.into_iter().filter(|ticks| window.any(ticks)) {
            with_wide_vectors(
                #[inline(always)]
                || {
                    for (changed, ticks) in self.changed.iter_mut().zip(ticks.chunks(BLOCK)) {
                        *changed |= window.mask(ticks);
                    }
                    self.count = self
                        .changed
                        .iter()
                        .map(|block| block.count_ones() as usize)
                        .sum();
                },
            );
        }
    }

    #[inline(always)]
    fn update(&self, slots: &Slots, row: usize) -> Update {
        slots
            .get_settled(self.entities[row])
            .map_or(Update::NOTHING, |member| {
                let (visibility, tag) = (
                    self.visibilities.map(|all| &all[row]),
                    self.tags.map(|all| &all[row]),
                );
                update_of(member, &self.transforms[row], visibility, tag, false)
            })
    }
}

impl Job<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Changed(rows) => rows.count,
            Self::Members(members) => members.indices.len(),
            Self::Pending(entities) => entities.len(),
            Self::Vacated(slots) => slots.len(),
            Self::Ready(updates) => updates.len(),
        }
    }

    fn write(&self, world: &World, slots: &Slots, output: WriteOnly<[u8]>) {
        match self {
            Self::Changed(rows) if rows.count == rows.entities.len() => with_wide_vectors(
                #[inline(always)]
                || {
                    fill(
                        output,
                        (0..rows.count).map(
                            #[inline(always)]
                            |row| rows.update(slots, row),
                        ),
                    )
                },
            ),
            Self::Changed(rows) => {
                let blocks = rows.changed.iter().enumerate();
                let changed = blocks.flat_map(|(index, &block)| {
                    set_bits(block).map(move |bit| index * BLOCK + bit)
                });
                fill(output, changed.map(|row| rows.update(slots, row)));
            }
            Self::Pending(entities) => {
                fill(
                    output,
                    entities
                        .iter()
                        .map(|&(entity, is_new)| present_update(world, slots, entity, is_new)),
                );
            }
            Self::Members(members) => fill(
                output,
                members.indices.clone().map(|index| members.update(index)),
            ),
            Self::Ready(updates) => fill(output, updates.iter().copied()),
            Self::Vacated(slots) => fill(output, slots.iter().map(|&slot| Update::clear(slot))),
        }
    }
}

/// Whether no row of a table has a mesh: they are instances of one prefab, which has none.
fn is_meshless(world: &World, table: TableRef) -> bool {
    let mesh = world.component_id::<Mesh3d>();
    (mesh.zip(marked_base(world, table)))
        .is_some_and(|(mesh, base)| !table.has(mesh) && look_source(world, base, mesh).is_none())
}

/// Lists all that the GPU has to hear of. No job is empty.
pub(super) fn find_jobs<'w>(
    world: &'w World,
    slots: &'w Slots,
    swarms: &'w SwarmSlots,
    window: ChangeWindow,
    jobs: &mut Vec<Job<'w>>,
) {
    let watched = [
        world.component_id::<GlobalTransform>(),
        world.component_id::<InheritedVisibility>(),
        world.component_id::<MeshTag>(),
    ];
    let prefab = world.component_id::<Prefab>();
    // Asking the slots is quicker, and settles it for most tables.
    let may_be_drawn = |&table: &TableRef| {
        slots.get(table.entities()[0]).slot != NONE
            || !(prefab.is_some_and(|id| table.has(id)) || is_meshless(world, table))
    };

    let mut total = 0;
    for table in TableRef::having::<Instanced>(world).filter(may_be_drawn) {
        let Some(transforms) = table.column::<GlobalTransform>() else {
            continue;
        };
        let (visibilities, tags) = (
            table.column::<InheritedVisibility>(),
            table.column::<MeshTag>(),
        );
        let ticks = watched.map(|id| table.changed_ticks(id?));
        total += transforms.len();
        for start in (0..transforms.len()).step_by(JOB) {
            let rows = start..transforms.len().min(start + JOB);
            jobs.push(Job::Changed(Rows {
                entities: &table.entities()[rows.clone()],
                transforms: &transforms[rows.clone()],
                visibilities: visibilities.map(|all| &all[rows.clone()]),
                tags: tags.map(|all| &all[rows.clone()]),
                ticks: ticks.map(|ticks| ticks.map_or(&[][..], |ticks| &ticks[rows.clone()])),
                changed: [0; BLOCKS_PER_JOB],
                count: 0,
            }));
        }
    }
    for_each_parallel(
        jobs.chunks_mut(16),
        &mut Vec::new(),
        total >= PARALLEL_TICKS,
        |jobs, (): &mut ()| {
            for job in jobs {
                if let Job::Changed(rows) = job {
                    rows.scan(window);
                }
            }
        },
    );
    jobs.retain(|job| job.len() > 0);

    let due = (swarms.0.values()).filter(|placed| is_due(world, placed, window));
    jobs.extend(due.flat_map(|placed| swarm_jobs(world, placed)));
    jobs.extend(slots.pending.chunks(JOB).map(Job::Pending));
    jobs.extend(slots.vacated.chunks(JOB).map(Job::Vacated));
}

/// Fills `output`, which has room for exactly the updates of `jobs`.
pub(super) fn write_jobs(world: &World, slots: &Slots, jobs: &[Job], output: WriteOnly<[u8]>) {
    let parallel = output.len() >= PARALLEL_UPDATES * UPDATE_BYTES;
    let jobs = jobs.iter().map(|job| (job.len() * UPDATE_BYTES, job));
    share_out(output, jobs, parallel, |job, share| {
        job.write(world, slots, share)
    });
}

/// Whether a part of a swarm has to be uploaded.
pub(super) fn is_due(world: &World, placed: &PartSlots, window: ChangeWindow) -> bool {
    let swarm = placed.part.swarm;
    placed.shown != Some(is_visible(world, swarm))
        || swarm
            .read(world)
            .is_none_or(|swarm| window.contains(swarm.changed))
}

fn swarm_jobs<'w>(world: &'w World, placed: &'w PartSlots) -> impl Iterator<Item = Job<'w>> {
    let starts = (0..placed.slots.len()).step_by(JOB);
    starts.map(move |start| {
        Job::Members(Members {
            placed,
            swarm: placed
                .part
                .swarm
                .read(world)
                .filter(|_| is_visible(world, placed.part.swarm)),
            tag: placed.part.get::<MeshTag>(world).map_or(0, |tag| tag.0),
            indices: start..placed.slots.len().min(start + JOB),
        })
    })
}
