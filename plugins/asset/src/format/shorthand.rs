//! Easier ways to write a few of Bevy's types.

use core::{any::TypeId, ops::Range};

use bevy_color::{Color, LinearRgba, Srgba};
use bevy_math::{EulerRot, Quat, Vec3};
use bevy_reflect::Reflect;

use super::{
    Result,
    nodes::match_fields,
    syntax::{Arguments, Raw},
};

/// `None` if the value is not written in a shorthand of its type.
pub(super) fn read_shorthand(raw: Raw, type_id: TypeId) -> Result<Option<Box<dyn Reflect>>> {
    if let Some(value) = read_plain_vector(raw, type_id) {
        return Ok(Some(value));
    }
    let color = || {
        Srgba::hex(raw.parse::<String>()?)
            .map_err(|_| raw.fault("Expected a colour, such as `\"#ff8800\"`."))
    };
    Ok(Some(match type_id {
        id if id == TypeId::of::<Color>() && raw.is_string() => Box::new(Color::from(color()?)),
        id if id == TypeId::of::<Srgba>() && raw.is_string() => Box::new(color()?),
        id if id == TypeId::of::<LinearRgba>() && raw.is_string() => {
            Box::new(LinearRgba::from(color()?))
        }
        id if id == TypeId::of::<Quat>() && raw.name() == Some("Degrees") => {
            let [x, y, z] =
                read_numbers(raw, [("x", 0.0), ("y", 0.0), ("z", 0.0)])?.map(f32::to_radians);
            Box::new(Quat::from_euler(EulerRot::YXZ, y, x, z))
        }
        id if id == TypeId::of::<Quat>() && raw.is_call() => {
            return check_quaternion(raw).map(|()| None);
        }
        // Reflection has no way into a range.
        id if id == TypeId::of::<Range<f32>>() => {
            let [start, end] = read_numbers(raw, [("start", 0.0), ("end", 0.0)])?;
            Box::new(start..end)
        }
        _ => return Ok(None),
    }))
}

/// Most of a large level is vectors and quaternions with all their numbers in order, and reading
/// those through reflection takes ten times as long.
fn read_plain_vector(raw: Raw, type_id: TypeId) -> Option<Box<dyn Reflect>> {
    fn numbers<const N: usize>(raw: Raw) -> Option<[f32; N]> {
        let mut words = raw.text().strip_prefix('(')?.strip_suffix(')')?.split(',');
        let mut numbers = [0.0; N];
        for number in &mut numbers {
            *number = words
                .next()?
                .trim_ascii()
                .parse()
                .ok()
                .filter(|it: &f32| it.is_finite())?;
        }
        words.next().is_none().then_some(numbers)
    }
    if type_id == TypeId::of::<Vec3>() {
        Some(Box::new(Vec3::from_array(numbers(raw)?)))
    } else if type_id == TypeId::of::<Quat>() {
        Some(Box::new(Quat::from_array(numbers(raw)?)))
    } else {
        None
    }
}

/// People write angles where Bevy has a quaternion, which would skew the mesh beyond recognition.
fn check_quaternion(raw: Raw) -> Result<()> {
    let has_angles = match raw.arguments()? {
        Arguments::Positional(numbers) => numbers.len() == 3,
        Arguments::Named(fields) => {
            let numbers = fields
                .iter()
                .filter_map(|(_, number)| number.parse::<f32>().ok());
            // No rotation has more than 1, and the rest is for numbers that were rounded by hand.
            fields.len() < 4 && numbers.map(|number| number * number).sum::<f32>() > 1.05
        }
    };
    if has_angles {
        return Err(raw.fault(
            "A `Quat` has the four numbers of a quaternion, and no angles. For those, write `Degrees(y: 90)`.",
        ));
    }
    Ok(())
}

/// Reads all the numbers in order, or some of them by name. Each name comes with its default.
pub(super) fn read_numbers<const N: usize>(raw: Raw, fields: [(&str, f32); N]) -> Result<[f32; N]> {
    let names = fields.map(|field| field.0);
    let values = match raw.is_call().then(|| raw.arguments()).transpose()? {
        Some(Arguments::Named(given)) => match_fields(
            given,
            &names,
            format!("`{}`", raw.name().unwrap_or("Range")),
        )?,
        Some(Arguments::Positional(given)) if given.len() == N || given.is_empty() => {
            given.into_iter().map(Some).collect()
        }
        _ => return Err(raw.fault(format!("Expected `({})`.", names.join(", ")))),
    };
    let mut numbers = fields.map(|field| field.1);
    for (number, value) in numbers.iter_mut().zip(values) {
        *number = value.map_or(Ok(*number), Raw::parse)?;
    }
    Ok(numbers)
}
