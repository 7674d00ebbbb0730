//! Has Bevy's own draw function for a 2D material draw many of our records in place of one proxy.
//!
//! Each type of material has a draw function of its own, which has no public name. So every draw
//! function of the 2D phases is wrapped, under the id that it had.

use core::{marker::PhantomData, ops::Range};

use bevy_core_pipeline::core_2d::{AlphaMask2d, Opaque2d, Transparent2d};
use bevy_ecs::prelude::*;
use bevy_render::{
    render_phase::{
        Draw, DrawError, DrawFunctions, PhaseItem, PhaseItemExtraIndex, TrackedRenderPass,
    },
    render_resource::CachedRenderPipelineId,
    sync_world::MainEntity,
};

use crate::compat::items::index_of;

/// An item that is about to be drawn.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    /// Bevy has queued it for an opaque or a masked mesh.
    Unsorted(MainEntity),
    /// It is in the sorted phase. If we have added it, it may have an index from `key_of`.
    Sorted(MainEntity, Option<usize>),
}

/// One call of a material's draw function.
pub(crate) struct Call {
    /// In the sorted phase: the proxy whose mesh and material are drawn, and its pipeline.
    pub(crate) proxy: Option<(MainEntity, CachedRenderPipelineId)>,
    /// In Bevy's buffer of records.
    pub(crate) records: Range<u32>,
    pub(crate) binding: PhaseItemExtraIndex,
}

/// Knows which items stand for instances.
pub(crate) trait Routes: Resource {
    /// Makes the calls that an item stands for. Returns `false` if it is to be drawn as it is.
    fn route(&self, item: Item, call: impl FnMut(Call)) -> bool;
}

trait MeshPhase: PhaseItem {
    fn describe(&self) -> Item;
    fn for_call(&self, call: Call) -> Self;
}

macro_rules! impl_binned_phase {
    ($($phase:ty),+) => {$(
        impl MeshPhase for $phase {
            fn describe(&self) -> Item {
                Item::Unsorted(self.main_entity())
            }

            fn for_call(&self, call: Call) -> Self {
                let (batch_range, extra_index) = (call.records, call.binding);
                Self { bin_key: self.bin_key.clone(), batch_range, extra_index, ..*self }
            }
        }
    )+};
}
impl_binned_phase!(Opaque2d, AlphaMask2d);

impl MeshPhase for Transparent2d {
    fn describe(&self) -> Item {
        let may_be_ours = self.entity() == Entity::PLACEHOLDER;
        Item::Sorted(self.main_entity(), may_be_ours.then(|| index_of(self)))
    }

    fn for_call(&self, call: Call) -> Self {
        let (proxy, pipeline) = call.proxy.unwrap_or((self.entity.1, self.pipeline));
        Self {
            entity: (self.entity.0, proxy),
            pipeline,
            batch_range: call.records,
            extra_index: call.binding,
            ..*self
        }
    }
}

/// Wraps one of Bevy's draw functions.
struct Router<P, R>(Box<dyn Draw<P>>, PhantomData<R>);

impl<P: MeshPhase, R: Routes> Draw<P> for Router<P, R> {
    fn prepare(&mut self, world: &World) {
        self.0.prepare(world);
    }

    fn draw<'w>(
        &mut self,
        world: &'w World,
        pass: &mut TrackedRenderPass<'w>,
        view: Entity,
        item: &P,
    ) -> Result<(), DrawError> {
        let mut result = Ok(());
        let is_routed = world.resource::<R>().route(item.describe(), |call| {
            if let Err(error) = self.0.draw(world, pass, view, &item.for_call(call)) {
                result = Err(error);
            }
        });
        if is_routed {
            result
        } else {
            self.0.draw(world, pass, view, item)
        }
    }
}

fn wrap<P: MeshPhase, R: Routes>(world: &World) {
    if let Some(functions) = world.get_resource::<DrawFunctions<P>>() {
        let all = &mut functions.write().draw_functions;
        *all = (all.drain(..))
            .map(|stock| Box::new(Router::<P, R>(stock, PhantomData)) as Box<dyn Draw<P>>)
            .collect();
    }
}

/// From now on, the draw functions that exist ask `R` about each item.
pub(crate) fn route_draws<R: Routes>(world: &World) {
    wrap::<Opaque2d, R>(world);
    wrap::<AlphaMask2d, R>(world);
    wrap::<Transparent2d, R>(world);
}
