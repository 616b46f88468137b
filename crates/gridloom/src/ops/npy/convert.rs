//! From the bytes of a file to the caller's element type.

use bytemuck::{Pod, cast_slice_mut, pod_read_unaligned};
use half::f16;

use super::header::Header;
use crate::{Dtype, Element};

/// Whether NumPy calls this cast safe, counting only casts to floats and complex numbers.
pub(super) fn can_convert(from: Dtype, to: Dtype) -> bool {
    let is_float = |dtype: Dtype| matches!(dtype.code(), 'f' | 'c');
    let precise_enough = if is_float(from) {
        to.part_size() >= from.part_size()
    } else {
        to.part_size() > from.size() || to.part_size() == 8
    };
    from == to || (is_float(to) && precise_enough && to.is_complex() >= from.is_complex())
}

/// Fills `values` from as many elements of the file, whose bytes it may reorder.
pub(super) fn convert<T: Element>(header: &Header, bytes: &mut [u8], values: &mut [T]) {
    let from = header.dtype;
    if header.swapped {
        (bytes.chunks_exact_mut(from.part_size())).for_each(<[u8]>::reverse);
    }
    if from == T::DTYPE {
        return cast_slice_mut(values).copy_from_slice(bytes);
    }
    // A real number fills only the first part of a complex one.
    let step = 1 + usize::from(T::DTYPE.is_complex() && !from.is_complex());
    values.fill(T::zeroed());
    match T::DTYPE.part_size() {
        4 => widen(from, bytes, cast_slice_mut(values), step, |part| part as f32),
        _ => widen(from, bytes, cast_slice_mut(values), step, |part| part),
    }
}

fn widen<P>(from: Dtype, bytes: &[u8], parts: &mut [P], step: usize, round: impl Fn(f64) -> P) {
    fn each<'a, S: Pod, P: 'a>(
        bytes: &[u8],
        parts: impl Iterator<Item = &'a mut P>,
        convert: impl Fn(S) -> P,
    ) {
        for (part, stored) in parts.zip(bytes.chunks_exact(size_of::<S>())) {
            *part = convert(pod_read_unaligned(stored));
        }
    }
    let parts = parts.iter_mut().step_by(step);
    match from {
        Dtype::Bool => each(bytes, parts, |v: u8| round((v != 0).into())),
        Dtype::Int8 => each(bytes, parts, |v: i8| round(v.into())),
        Dtype::Int16 => each(bytes, parts, |v: i16| round(v.into())),
        Dtype::Int32 => each(bytes, parts, |v: i32| round(v.into())),
        Dtype::Int64 => each(bytes, parts, |v: i64| round(v as f64)),
        Dtype::Uint8 => each(bytes, parts, |v: u8| round(v.into())),
        Dtype::Uint16 => each(bytes, parts, |v: u16| round(v.into())),
        Dtype::Uint32 => each(bytes, parts, |v: u32| round(v.into())),
        Dtype::Uint64 => each(bytes, parts, |v: u64| round(v as f64)),
        Dtype::Float16 => each(bytes, parts, |v| round(f16::from_bits(v).into())),
        Dtype::Float32 | Dtype::Complex64 => each(bytes, parts, |v: f32| round(v.into())),
        Dtype::Float64 | Dtype::Complex128 => each(bytes, parts, round),
    }
}
