//! A halo's plan without its element type.

use std::fmt;

use super::HaloArguments;
use crate::exec::{Fields, Plan, Run, RunArrays, Writable};
use crate::layout::shape_text;
use crate::{Communicator, Direction, Dtype, Operator};

pub(crate) struct HaloPlan {
    pub plan: Plan,
    pub arguments: HaloArguments,
    pub(super) comm: Communicator,
    /// The widths, periodic axes and corners, in words.
    pub(super) description: String,
}

/// A run that fills the ghosts.
pub(crate) fn update<'a>(fields: Fields<'a, Writable<'a>>) -> Run<'a> {
    Run::new(Direction::Forward, RunArrays::Updated(fields))
}

/// A run that adds the ghosts, which hold values of `dtype`, to the points that they stand for.
pub(crate) fn accumulation<'a>(dtype: Dtype, fields: Fields<'a, Writable<'a>>) -> Run<'a> {
    let reduction = Some((dtype, Operator::Add.into()));
    Run { reduction, ..Run::new(Direction::Backward, RunArrays::Updated(fields)) }
}

impl fmt::Display for HaloPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let HaloPlan { plan, arguments, description, .. } = self;
        let HaloArguments { layout, element_bytes, fields, .. } = arguments;
        write!(f, "halo of {}, elements of {element_bytes} bytes", shape_text(layout.shape()))?;
        if *fields > 1 {
            write!(f, ", {fields} fields")?;
        }
        write!(f, ", {description}{}{}", plan.describe_messages(), plan.describe_resources())
    }
}
