//! The traits for arrays that a run can be given: slices and their like, or device memory.

use bytemuck::Pod;

use crate::Device;
use crate::memory::Span;

/// Elements that a run reads: anything that is `AsRef<[T]>`, or a
/// [`DeviceArray`](crate::DeviceArray). Implement it to pass your own device arrays.
///
/// # Safety
/// The elements are aligned, lie on the device that is named, and can be read until the value is
/// dropped or borrowed mutably. On a GPU they then last until the work queued on them is done.
pub unsafe trait Elements<T> {
    /// The address and the number of the elements, and the device on which they lie.
    fn locate(&self) -> (*const [T], Device);
}

/// Elements that a run writes: anything that is `AsMut<[T]>`, or a
/// [`DeviceArray`](crate::DeviceArray).
///
/// # Safety
/// The elements meet the conditions of [`Elements`] and can be written. Nothing else in the program
/// can reach them until the value is used again.
///
/// ```
/// use gridloom::{Device, ElementsMut, GatherScatter, Operator};
///
/// struct Field(Vec<f64>);
///
/// // SAFETY: the vector owns its elements, on the host.
/// unsafe impl ElementsMut<f64> for Field {
///     fn locate_mut(&mut self) -> (*mut [f64], Device) {
///         (self.0.as_mut_slice(), Device::Cpu)
///     }
/// }
/// let mut field = Field(vec![1.0, 2.0]);
/// GatherScatter::builder(&[1, 1]).build()?.apply(&mut field, Operator::Add)?;
/// assert_eq!(field.0, [3.0, 3.0]);
/// # Ok::<(), gridloom::Error>(())
/// ```
pub unsafe trait ElementsMut<T> {
    /// The address and the number of the elements, and the device on which they lie.
    fn locate_mut(&mut self) -> (*mut [T], Device);
}

// SAFETY: a slice is aligned, lies on the host, and stays readable while its owner is borrowed.
unsafe impl<T, A: AsRef<[T]> + ?Sized> Elements<T> for A {
    fn locate(&self) -> (*const [T], Device) {
        (self.as_ref(), Device::Cpu)
    }
}

// SAFETY: a mutable slice is aligned, lies on the host, and is the only way to its elements.
unsafe impl<T, A: AsMut<[T]> + ?Sized> ElementsMut<T> for A {
    fn locate_mut(&mut self) -> (*mut [T], Device) {
        (self.as_mut(), Device::Cpu)
    }
}

/// The bytes of an array that a run only reads.
pub(crate) fn read<T: Pod>(array: &(impl Elements<T> + ?Sized)) -> Span {
    span(array.locate())
}

/// The bytes of an array that a run writes.
pub(crate) fn written<T: Pod>(array: &mut (impl ElementsMut<T> + ?Sized)) -> Span {
    let (elements, device) = array.locate_mut();
    span((elements.cast_const(), device))
}

fn span<T: Pod>((elements, device): (*const [T], Device)) -> Span {
    let span = Span::of_raw(elements);
    if device == Device::Cpu { span } else { Span::on_device(span.address(), span.len()) }
}
