//! The types of Bevy's that are known only by their names.
//!
//! Most are in the renderer's crates, which an app need not build, so their types cannot be named
//! here. The tests in `saves::bevys_types` look each name up.
//!
//! Some are not reflected either, so this crate turns on the feature of `bevy_utils` that keeps the
//! names of types.

/// What `MeshMaterial3d` and `MeshMaterial2d` mean in a file, however many materials an app adds.
pub const USUAL_MATERIALS: [&str; 2] = ["StandardMaterial", "ColorMaterial"];

/// The module of the vectors and quaternions, which are written whole and without field names.
pub const VECTOR_MODULE: &str = "glam::";

/// The components whose values Bevy or the plugins work out anew.
pub const DERIVED_COMPONENTS: &[&str] = &[
    "bevy_camera::primitives::CascadesFrusta",
    "bevy_camera::primitives::CubemapFrusta",
    "bevy_camera::primitives::Frustum",
    "bevy_camera::visibility::CascadesVisibleEntities",
    "bevy_camera::visibility::CubemapVisibleEntities",
    "bevy_camera::visibility::InheritedVisibility",
    "bevy_camera::visibility::ViewVisibility",
    "bevy_camera::visibility::VisibilityClass",
    "bevy_camera::visibility::VisibleEntities",
    "bevy_camera::visibility::VisibleMeshEntities",
    "bevy_light::cascade::Cascades",
    "bevy_lineage::NamedPrefabs",
    "bevy_render::sync_world::RenderEntity",
    "bevy_render::sync_world::SyncToRenderWorld",
    "bevy_text::pipeline::TextLayoutInfo",
    "bevy_text::text::ComputedTextBlock",
    "bevy_transform::components::global_transform::GlobalTransform",
    "bevy_transform::components::transform::TransformTreeChanged",
    "bevy_ui::measurement::ContentSize",
    "bevy_ui::stack::ComputedStackIndex",
    "bevy_ui::ui_node::CalculatedClip",
    "bevy_ui::ui_node::ComputedNode",
    "bevy_ui::ui_node::ComputedUiRenderTargetInfo",
    "bevy_ui::ui_node::ComputedUiTargetCamera",
    "bevy_ui::ui_transform::UiGlobalTransform",
    "bevy_ui::widget::image::ImageNodeSize",
    "bevy_ui::widget::text::TextNodeFlags",
];

/// How the names of the unreflected components begin that Bevy's systems add.
pub(crate) const UNREFLECTED_DERIVED: [&str; 6] = [
    "bevy_a11y::AccessibilityNode",
    "bevy_app::propagate::Inherited<",
    "bevy_app::propagate::Propagate<bevy_ui::",
    "bevy_core_pipeline::prepass::Previous",
    "bevy_pbr::prepass::Previous",
    "bevy_sprite_render::texture_slice::",
];

/// The components that Bevy's systems add beside another, each with that other.
pub const DERIVED_BESIDE: [(&str, &str); 7] = [
    (
        "bevy_camera::primitives::Sphere",
        "bevy_light::point_light::PointLight",
    ),
    (
        "bevy_camera::primitives::Sphere",
        "bevy_light::spot_light::SpotLight",
    ),
    (
        "bevy_camera::primitives::Sphere",
        "bevy_light::rect_light::RectLight",
    ),
    (MESH_2D, SPRITE_MESH),
    (MATERIAL_2D, SPRITE_MESH),
    (MESH_2D, TILEMAP),
    (MATERIAL_2D, TILEMAP),
];
const MESH_2D: &str = "bevy_mesh::components::Mesh2d";
const MATERIAL_2D: &str = "bevy_sprite_render::mesh2d::material::MeshMaterial2d";
const SPRITE_MESH: &str = "bevy_sprite::sprite_mesh::SpriteMesh";
const TILEMAP: &str = "bevy_sprite_render::tilemap_chunk::TilemapChunk";

/// The fields that Bevy works out anew, each behind the path of its type.
pub const DERIVED_FIELDS: [(&str, &str); 1] = [("bevy_camera::camera::Camera", "computed")];

/// The types that reflection takes apart, but whose numbers mean nothing in another run.
pub(crate) const RUN_TIME_IDS: [&str; 1] = ["bevy_asset::assets::AssetIndex"];

pub(crate) const OPTION: &str = "core::option::Option<";

/// The sets and maps that keep the order in which they were filled.
pub(crate) const ORDERED_MODULE: &str = "indexmap::";

/// The types of which reflection, or their own serde traits, would lose a part.
pub const UNWRITABLE: [&str; 4] = [
    "bevy_animation::AnimationClip",
    "bevy_animation::graph::AnimationGraph",
    "bevy_camera::projection::CustomProjection",
    "bevy_image::image::Image",
];

/// Reflection does not see its `cull_mode`, but `Debug` shows it.
pub(crate) const STANDARD_MATERIAL: &str = "bevy_pbr::pbr_material::StandardMaterial";
pub(crate) const USUAL_CULL_MODE: &str = "cull_mode: Some(Back)";

/// It holds a label that can only be printed.
pub(crate) const RENDER_GRAPH: &str = "bevy_render::camera::CameraRenderGraph";
/// What it prints as beside a `Camera2d` and a `Camera3d`, which bring those along.
pub(crate) const USUAL_RENDER_GRAPHS: [&str; 2] =
    ["CameraRenderGraph(Core2d)", "CameraRenderGraph(Core3d)"];
