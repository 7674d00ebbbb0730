//! Brings the render world up to date with the draw groups and their members.

use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_lineage_prefab::internal::looks::InstancedLog;
use bevy_lineage_support::internal::{ChangeWindow, settings};
use bevy_platform::time::Instant;
use bevy_render::MainWorld;

use super::Renderer;
use crate::{
    InstancingSettings, InstancingStats,
    compat::{
        device::{can_cull, is_indirect_drawing_refused},
        shaders::EditedShaders,
    },
    gpu::{Failure, Gpu},
    source::Sources,
};

pub(super) fn extract_instances(
    render_world: &mut World,
    mut last_run: Local<Tick>,
    mut refusal: Local<Option<Instant>>,
) {
    let can_cull = can_cull(render_world);
    render_world.resource_scope(|render_world, mut main_world: Mut<MainWorld>| {
        render_world.try_resource_scope(|render_world, mut renderer: Mut<Renderer>| {
            Sources::scope(&mut main_world, |world, sources| {
                let this_run = world.increment_change_tick();
                let window = ChangeWindow::new(*last_run, this_run);
                *last_run = this_run;
                let can_cull = can_cull && !is_indirect_drawing_refused(world);
                sources.groups.set_device_can_cull(can_cull);

                let draws = renderer.output.take_draw_count();
                let list_bytes = core::mem::take(&mut renderer.output.sent_bytes);
                let gpu = render_world.resource::<Gpu>();
                if gpu.refusals.is_any_new(&mut refusal) {
                    renderer.start_with_less();
                }
                let sent = renderer.extract(world, sources, (gpu, can_cull), window);
                let uploaded_bytes = sent.map_err(|failure| renderer.give_up(failure));
                sources.groups.clear_changed();
                sources.models.clear_changed();
                sources.members.clear_changes();
                sources.former_places.clear();

                let (drawn, lent) = meshes_of(world, sources);
                let baking = sources.bakery.pending(world);
                let mut stats = world.get_resource_or_init::<InstancingStats>();
                stats.groups += sources.groups.drawn_count();
                stats.simplifying = sources.simplifying();
                stats.baking = baking;
                let drawn = usize::try_from(drawn).unwrap_or(usize::MAX);
                stats.instances = stats.instances.saturating_add(drawn);
                stats.fallbacks += lent + sources.stand_ins.count;
                stats.draws += draws;
                stats.uploaded_bytes += uploaded_bytes.unwrap_or(0) + list_bytes;
                stats.gpu_bytes += renderer.store.bytes() + renderer.output.bytes();
            });
        });
    });
}

/// The meshes that are drawn by instancing, and those that entities have on loan.
fn meshes_of(world: &World, sources: &Sources) -> (u64, usize) {
    let (totals, (folded, lent)) = (
        sources.groups.totals,
        sources.models.totals(&sources.groups),
    );
    let drawn = (folded.saturating_add(sources.swarms.drawn(
        world,
        &sources.models,
        &sources.groups,
    )))
    .saturating_add(totals.drawn_members as u64);
    (drawn, totals.fallen_back_members + lent)
}

impl Renderer {
    /// Returns the number of bytes that were sent.
    fn extract(
        &mut self,
        world: &mut World,
        sources: &mut Sources,
        (gpu, can_cull): (&Gpu, bool),
        window: ChangeWindow,
    ) -> Result<usize, Failure> {
        // The store hears of no changes while Bevy draws.
        if self.stands_back == can_cull {
            *self = Self {
                stands_back: !can_cull,
                ..Self::default()
            };
        }
        // What has been spawned since the instances were assigned must not show in another's slot.
        let newcomers = world.resource::<InstancedLog>().unread(sources.log);
        let registries = (&mut sources.groups, &mut sources.models);
        (sources.members).remove_replaced(world, newcomers, registries);
        self.meshes = meshes_of(world, sources).0;
        // Merged levels that are still being made may well make room.
        let may_warn =
            sources.simplifying() == 0 && !core::mem::replace(&mut self.has_simplified, false);
        self.has_simplified |= sources.simplifying() > 0;
        self.plan.horizons.warn_once(may_warn);
        self.sorted.horizons.warn_once(may_warn);
        let settings = settings::<InstancingSettings>(world);
        self.plan.most_meshes = settings.max_visible_meshes.into();
        self.plan.camera_bytes = settings.max_camera_bytes;
        self.plan.share_out_room();
        self.plan.writes_styles = EditedShaders::of(world).read_solid();
        self.plan.lod_error = settings.lod_error.clamp(0.0, 1e4);
        if self.failed_at.is_some_and(|count| self.meshes >= count) {
            return Ok(0);
        }
        self.failed_at = None;
        if !self.is_filled {
            gpu.check()?;
            sources.groups.mark_all_changed(world);
            sources.models.mark_all_changed();
        }
        for (id, verdict) in self.catalog.take_verdicts() {
            sources.groups.set_verdict(id, verdict);
        }
        let is_any_refolded = !sources.former_places.is_empty();
        self.catalog
            .follow(&sources.groups, world.resource(), is_any_refolded);
        if !core::mem::replace(&mut self.is_filled, true) {
            sources.members.touch_all();
        }
        // The members fall back in the next frame.
        if !can_cull {
            return Ok(0);
        }
        self.store.update(world, sources, gpu, window)
    }
}
