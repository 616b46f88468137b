//! From the bytes of a file to the caller's element type.

use bytemuck::{Pod, pod_read_unaligned};
use half::f16;

use crate::Dtype;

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

/// Fills `values` from as many elements in `bytes`. Both have this machine's byte order.
pub(super) fn convert((from, bytes): (Dtype, &[u8]), (to, values): (Dtype, &mut [u8])) {
    // A real number fills only the first part of a complex one.
    let step = 1 + usize::from(to.is_complex() && !from.is_complex());
    values.fill(0);
    match to.part_size() {
        4 => widen(from, bytes, values.as_chunks_mut().0, step, |v| (v as f32).to_ne_bytes()),
        _ => widen(from, bytes, values.as_chunks_mut().0, step, f64::to_ne_bytes),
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
        other => unreachable!("no file holds {other}"),
    }
}
