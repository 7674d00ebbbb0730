//! Compares and copies values field by field. A field is named by its path, as in `.stats.speed`.

use bevy_reflect::{GetPath, PartialReflect, Reflect, ReflectRef};

/// What Bevy fits to the camera's target, each behind the path of its type.
const FITTED_FIELDS: [(&str, &str); 2] = [
    (
        "bevy_camera::projection::PerspectiveProjection",
        "aspect_ratio",
    ),
    ("bevy_camera::projection::OrthographicProjection", "area"),
];

/// The paths of the fields that differ. A vector, a list, an enum and a wrapper each count as one.
pub(super) fn differing(own: &dyn PartialReflect, other: &dyn PartialReflect) -> Vec<String> {
    if own.reflect_partial_eq(other) == Some(true) {
        return Vec::new();
    }
    let is_vector = own.reflect_crate_name() == Some("glam");
    let below = |name: &dyn core::fmt::Display, own, other: Option<_>| {
        let paths = other.into_iter().flat_map(|other| differing(own, other));
        Vec::from_iter(paths.map(|path| format!(".{name}{path}")))
    };
    match (own.reflect_ref(), other.reflect_ref()) {
        (ReflectRef::Struct(fields), ReflectRef::Struct(other)) if !is_vector => {
            let stated = fields
                .iter_fields()
                .filter(|it| !is_worked_out(own.reflect_type_path(), it.0));
            stated
                .flat_map(|(name, it)| below(&name, it, other.field(name)))
                .collect()
        }
        (ReflectRef::TupleStruct(own), ReflectRef::TupleStruct(other)) if own.field_len() > 1 => {
            (own.iter_fields().enumerate())
                .flat_map(|(index, it)| below(&index, it, other.field(index)))
                .collect()
        }
        (ReflectRef::Enum(own), ReflectRef::Enum(other))
            if own.variant_name() == other.variant_name()
                && (own.iter_fields().zip(other.iter_fields()))
                    .all(|(own, other)| differing(own.value(), other.value()).is_empty()) =>
        {
            Vec::new()
        }
        _ => vec![String::new()],
    }
}

fn is_worked_out(owner: &str, field: &str) -> bool {
    #[cfg(feature = "format")]
    let all = bevy_lineage_format::internal::DERIVED_FIELDS;
    #[cfg(not(feature = "format"))]
    let all = [];
    all.contains(&(owner, field)) || FITTED_FIELDS.contains(&(owner, field))
}

/// A clone of `whole`, with one field from `source`.
pub(super) fn with_field(
    whole: &dyn Reflect,
    source: &dyn Reflect,
    path: &str,
) -> Option<Box<dyn Reflect>> {
    let (mut whole, field) = (whole.reflect_clone().ok()?, source.reflect_path(path).ok()?);
    let place = whole.reflect_path_mut(path).ok()?.try_as_reflect_mut()?;
    place.set(field.reflect_clone().ok()?).ok()?;
    Some(whole)
}
