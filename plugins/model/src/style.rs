//! What may differ among the instances of one draw group, besides their place: a tint, and data for
//! a custom shader. Together they are an instance's *styling*.

pub mod spread;

use bevy_color::{Alpha, Color, ColorToComponents};
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_math::Vec4;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

use crate::ReflectMemberComponent;
use spread::Spreading;

pub use spread::{FromAbove, combine};

/// Multiplies the base colour of the meshes and sprites at and below an entity. The nearest
/// colour wins, and the alphas multiply.
///
/// It works with `StandardMaterial`, its extensions, `ColorMaterial` and `Sprite`, and needs no
/// material of its own. Values above 1 brighten. An alpha below 1 blends the mesh as
/// `AlphaMode::Blend` would.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq)]
#[reflect(Component, MemberComponent, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct Tint(pub Color);

impl Tint {
    #[doc(hidden)]
    #[inline]
    pub fn fades(self) -> bool {
        self.0.alpha() < 1.0
    }

    #[doc(hidden)]
    #[inline]
    pub fn faded_by(self, alpha: f32) -> Self {
        Self(self.0.with_alpha(self.0.alpha() * alpha))
    }

    #[doc(hidden)]
    #[inline]
    pub fn linear(self) -> Vec4 {
        self.0.to_linear().to_vec4()
    }
}

impl Spreading for Tint {
    #[inline]
    fn below(self, above: Self) -> Self {
        self.faded_by(above.0.alpha())
    }
}

/// Four numbers for a custom shader, for the meshes at and below an entity. The nearest one wins.
///
/// A shader reads them with `bevy_lineage::instance::get_instance_data(instance_index)`. They are
/// zero for a mesh that has none.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq)]
#[reflect(Component, MemberComponent, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct InstanceData(pub Vec4);

impl Spreading for InstanceData {
    #[inline]
    fn below(self, _: Self) -> Self {
        self
    }
}

/// What is `None` comes from further up.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Styling {
    pub tint: Option<Tint>,
    pub data: Option<InstanceData>,
}

impl Styling {
    /// The components that an entity's styling is read from, the two tints first.
    pub fn ids(world: &mut World) -> [ComponentId; 4] {
        [
            world.register_component::<Tint>(),
            world.register_component::<FromAbove<Tint>>(),
            world.register_component::<InstanceData>(),
            world.register_component::<FromAbove<InstanceData>>(),
        ]
    }

    pub fn of_entity(entity: EntityRef) -> Self {
        Self {
            tint: FromAbove::own_or_inherited(entity),
            data: FromAbove::own_or_inherited(entity),
        }
    }

    pub fn below(self, above: Self) -> Self {
        Self {
            tint: combine(self.tint, above.tint),
            data: combine(self.data, above.data),
        }
    }

    pub fn is_set(&self) -> bool {
        self.tint.is_some() || self.data.is_some()
    }

    /// The tint and the data, as shaders read them.
    #[inline]
    pub fn values(&self) -> [Vec4; 2] {
        [
            self.tint.map_or(Vec4::ONE, Tint::linear),
            self.data.unwrap_or_default().0,
        ]
    }

    /// Tells `meshes.wgsl` which of the [values](Self::values) are set: 1 for the tint, 2 for the
    /// data.
    pub fn mask(&self) -> u32 {
        u32::from(self.tint.is_some()) | u32::from(self.data.is_some()) << 1
    }
}
