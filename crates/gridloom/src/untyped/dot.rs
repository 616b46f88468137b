//! A gather-scatter's dot products on raw memory.

use super::data::require_apart;
use super::plan::{Operation, Plan, invalid};
use super::{Element, Memory};
use crate::backend::DotOperands;
use crate::exec::{Readable, Signature, Writable};
use crate::{Complex64, Operator, Result};

/// The arguments of one dot product.
#[derive(Debug, Clone, Copy)]
pub struct DotCall {
    /// The two arrays. The first names their dtype, and is conjugated.
    pub arrays: [Memory; 2],
    /// The values of one entry in one array.
    pub components: usize,
    /// An operator to apply to the first array beforehand, and whether that run is transposed.
    pub applied: Option<(Operator, bool)>,
}

impl Plan {
    /// Takes the product of [`GatherScatter::dot`](crate::GatherScatter::dot) or `apply_dot`. Collective.
    ///
    /// # Safety
    /// The arrays are valid during the call. Meanwhile nothing else writes them, or reads one that is applied to.
    pub unsafe fn dot(&mut self, call: DotCall) -> Result<Complex64> {
        let order = self.take_order()?;
        let DotOperands { arrays, dtype, components } =
            self.checked_dot(call).map_err(|reason| self.refuse(reason))?;
        let Operation::GatherScatter(plan) = self.operation_mut() else {
            unreachable!("it was checked")
        };
        order.pass_to(&plan.inner.plan)?;
        // SAFETY: the caller leaves the arrays to the call, and they are aligned.
        let ([first, second], values) = unsafe {
            (arrays.map(|array| Readable::from_raw(array)), Writable::from_raw(arrays[0]))
        };
        let Some((operator, is_transposed)) = call.applied else {
            return plan.inner.dot(dtype, components, [first, second]);
        };
        let how = operator.interleaved(components);
        plan.inner.apply_dot(
            dtype,
            if is_transposed { how.transposed() } else { how },
            values,
            second,
        )
    }

    /// Checks a call on this rank alone.
    fn checked_dot(&self, DotCall { arrays, components, applied }: DotCall) -> Result<DotOperands> {
        let plan = self.gather_scatter()?;
        let dtype =
            arrays[0].dtype.ok_or_else(|| invalid("a dot product needs real or complex values"))?;
        let element = Element::from(Element::from(dtype).sample("a dot product")?);
        let arrays = [arrays[0].span(element)?, arrays[1].span(element)?];
        if let Some((operator, _)) = applied {
            Signature::checked(dtype, operator, components)?;
            require_apart(&[vec![arrays[1]], vec![arrays[0]]])?;
        }
        let operands = DotOperands { arrays, dtype, components };
        plan.inner.check_dot(operands).map(|_| operands)
    }
}
