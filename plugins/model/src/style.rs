//! What may differ among the instances of one draw group, besides their place: a tint, a glow, and
//! data for a custom shader. Together they are an instance's *styling*.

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

/// Adds light to the meshes and sprites at and below an entity, as for a selection or a hit. The
/// nearest one wins.
///
/// Where a [`Tint`] multiplies, this adds: a yellow glow makes a blue roof brighter and yellower. It
/// works with the same materials, as their `emissive` would, and lights nothing else. Its alpha is
/// its strength, and values above 1 bloom.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, MemberComponent, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct Glow(pub Color);

/// It adds nothing.
impl Default for Glow {
    fn default() -> Self {
        Self(Color::BLACK)
    }
}

impl Glow {
    #[doc(hidden)]
    #[inline]
    pub fn linear(self) -> Vec4 {
        let color = self.0.to_linear();
        (color.to_vec3() * color.alpha).extend(0.0)
    }
}

impl Spreading for Glow {
    #[inline]
    fn below(self, _: Self) -> Self {
        self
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
    pub glow: Option<Glow>,
}

impl Styling {
    /// The components that an entity's styling is read from, the two tints first.
    pub fn ids(world: &mut World) -> [ComponentId; 6] {
        [
            world.register_component::<Tint>(),
            world.register_component::<FromAbove<Tint>>(),
            world.register_component::<InstanceData>(),
            world.register_component::<FromAbove<InstanceData>>(),
            world.register_component::<Glow>(),
            world.register_component::<FromAbove<Glow>>(),
        ]
    }

    pub fn of_entity(entity: EntityRef) -> Self {
        Self {
            tint: FromAbove::own_or_inherited(entity),
            data: FromAbove::own_or_inherited(entity),
            glow: FromAbove::own_or_inherited(entity),
        }
    }

    pub fn below(self, above: Self) -> Self {
        Self {
            tint: combine(self.tint, above.tint),
            data: combine(self.data, above.data),
            glow: combine(self.glow, above.glow),
        }
    }

    pub fn is_set(&self) -> bool {
        self.tint.is_some() || self.data.is_some() || self.glow.is_some()
    }

    /// The tint, the data and the glow, as shaders read them.
    #[inline]
    pub fn values(&self) -> [Vec4; 3] {
        [
            self.tint.map_or(Vec4::ONE, Tint::linear),
            self.data.unwrap_or_default().0,
            self.glow.map_or(Vec4::ZERO, Glow::linear),
        ]
    }

    /// Tells `meshes.wgsl` which of the [values](Self::values) are set: 1 for the tint, 2 for the
    /// data, 4 for the glow.
    pub fn mask(&self) -> u32 {
        u32::from(self.tint.is_some())
            | u32::from(self.data.is_some()) << 1
            | u32::from(self.glow.is_some()) << 2
    }
}
