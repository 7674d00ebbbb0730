//! Easier ways to write a few of Bevy's types.

use core::{any::TypeId, ops::Range};

use bevy_color::{Color, LinearRgba, Srgba};
use bevy_math::{EulerRot, Quat};
use bevy_reflect::Reflect;

use crate::{error::Result, syntax::Raw};

/// `None` if the value is not written in a shorthand of its type.
pub(super) fn read_shorthand(raw: Raw, type_id: TypeId) -> Result<Option<Box<dyn Reflect>>> {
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
        // Either end may be left out.
        id if id == TypeId::of::<Range<f32>>() => {
            let [start, end] = read_numbers(raw, [("start", 0.0), ("end", 0.0)])?;
            Box::new(start..end)
        }
        _ => return Ok(None),
    }))
}

/// People write angles where Bevy has a quaternion, which would skew the mesh beyond recognition.
fn check_quaternion(raw: Raw) -> Result<()> {
    let count = raw.pieces().count();
    let has_angles = if raw.pieces().all(|(name, _)| name.is_none()) {
        count == 3
    } else {
        let numbers = raw
            .pieces()
            .filter_map(|(_, number)| number.parse::<f32>().ok());
        // No rotation has more than 1, and the rest is for numbers that were rounded by hand.
        count < 4 && numbers.map(|number| number * number).sum::<f32>() > 1.05
    };
    if has_angles {
        return Err(raw.fault(
            "A `Quat` has the four numbers of a quaternion, and no angles. For those, write `Degrees(y: 90)`.",
        ));
    }
    Ok(())
}

/// Reads all the numbers in order, or some of them by name. Each name comes with its default.
pub(crate) fn read_numbers<const N: usize>(raw: Raw, fields: [(&str, f32); N]) -> Result<[f32; N]> {
    let names = fields.map(|field| field.0);
    let values = match (raw.arguments::<N>(), raw.pieces().next()) {
        (Some(all), _) => all.map(Some),
        (_, None) if raw.is_call() => [None; N],
        (_, Some((Some(_), _))) if raw.is_call() => raw.fields(
            &names,
            "numbers",
            format_args!("`{}`", raw.name().unwrap_or("Range")),
        )?,
        _ => return Err(raw.fault(format!("Expected `({})`.", names.join(", ")))),
    };
    let mut numbers = fields.map(|field| field.1);
    for (number, value) in numbers.iter_mut().zip(values) {
        *number = value.map_or(Ok(*number), Raw::parse)?;
    }
    Ok(numbers)
}
