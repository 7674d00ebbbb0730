//! Has Bevy blend a mesh whose tint fades it.
//!
//! Bevy goes by the material. So in the render world such a mesh gets a *twin* of its material,
//! which has the same bind group and is blended. The main world never meets a twin.
//!
//! A mesh that is on the screen changes between the two only once the pipelines are compiled.

use bevy_asset::{UntypedAssetId, uuid::Uuid};
use bevy_platform::collections::HashMap;
use bevy_render::sync_world::{MainEntity, MainEntityHashMap};

use super::styles::Styled;

/// Mixed into the id of a material, it gives that of its twin.
const TWIN: u128 = 0x6c1e_a6e0_7a1d_4f0b_9d3c_52e8_b47f_10a5;

pub(super) fn twin_of(material: UntypedAssetId) -> UntypedAssetId {
    let bits = match material {
        UntypedAssetId::Index { index, .. } => index.to_bits().into(),
        UntypedAssetId::Uuid { uuid, .. } => uuid.as_u128(),
    };
    UntypedAssetId::Uuid {
        type_id: material.type_id(),
        uuid: Uuid::from_u128(bits ^ TWIN),
    }
}

/// The faded meshes of one renderer.
#[derive(Default)]
pub(super) struct Faded {
    /// The real material of each.
    pub(super) meshes: MainEntityHashMap<UntypedAssetId>,
    /// The materials that have a twin, and whether it is still in use.
    pub(super) materials: HashMap<UntypedAssetId, bool>,
}

impl Faded {
    /// `material` reads the material of a mesh. Returns the meshes that should get another.
    pub(super) fn find_switches(
        &mut self,
        styled: &MainEntityHashMap<Styled>,
        material: impl Fn(MainEntity) -> Option<UntypedAssetId>,
    ) -> Vec<Switch> {
        let mut switches = Vec::new();
        self.meshes.retain(|&entity, &mut real| {
            // Bevy puts the real one back when the entity changes it, or comes into view again.
            let has_twin = material(entity) == Some(twin_of(real));
            let fades = styled.get(&entity).is_some_and(Styled::fades);
            switches.extend((has_twin && !fades).then_some(Switch {
                entity,
                real,
                fades,
            }));
            has_twin
        });
        for (&entity, _) in styled.iter().filter(|(_, styled)| styled.fades()) {
            if !self.meshes.contains_key(&entity)
                && let Some(real) = material(entity)
            {
                switches.push(Switch {
                    entity,
                    real,
                    fades: true,
                });
            }
        }
        (self.materials.values_mut()).for_each(|is_used| *is_used = false);
        let used = (self.meshes.values().copied()).chain(switches.iter().map(|it| it.real));
        self.materials.extend(used.map(|real| (real, true)));
        switches
    }

    /// Notes a switch if it `is_ready`, and returns that.
    pub(super) fn settle(
        &mut self,
        switch: &Switch,
        is_ready: bool,
        styled: &mut MainEntityHashMap<Styled>,
    ) -> bool {
        match (is_ready, switch.fades) {
            (true, true) => _ = self.meshes.insert(switch.entity, switch.real),
            (true, false) => _ = self.meshes.remove(&switch.entity),
            (false, _) => styled
                .get_mut(&switch.entity)
                .into_iter()
                .for_each(Styled::stay_solid),
        }
        is_ready
    }
}

/// A mesh that should go from its real material to the twin, or back.
pub(super) struct Switch {
    pub(super) entity: MainEntity,
    pub(super) real: UntypedAssetId,
    pub(super) fades: bool,
}

impl Switch {
    pub(super) fn material(&self) -> UntypedAssetId {
        if self.fades {
            twin_of(self.real)
        } else {
            self.real
        }
    }
}
