//! Chooses the operation that serves a run. A redistribution, a halo or a plan of pencils makes one for each
//! kind of run, when that first comes.

use std::fmt;

use super::plan::{Operation, Plan};
use super::{Action, Element, GhostSides};
use crate::{Direction, Pencil, Result};

/// The runs that one operation serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Variant {
    pub fields: usize,
    pub element: Element,
    /// A halo's sides, unless all take part.
    pub sides: Option<GhostSides>,
    /// The two pencils of a transpose, in the order of their axes.
    pub pencils: Option<[Pencil; 2]>,
}

/// Makes the operation for a variant. Collective.
pub(super) type Remake = Box<dyn Fn(&Variant) -> Result<Operation> + Send + Sync>;

impl Variant {
    pub fn new(fields: usize, element: Element) -> Variant {
        Variant { fields, element, sides: None, pencils: None }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "run with {} fields", self.fields)?;
        self.sides.map_or(Ok(()), |sides| write!(f, " on the sides {sides}"))?;
        let between = |[a, b]: [Pencil; 2]| write!(f, " of {} between {a} and {b}", self.element);
        self.pencils.map_or(Ok(()), between)
    }
}

impl Plan {
    /// Selects the operation for a checked action on `fields` arrays, or on as many as the plan was made for,
    /// and makes it if need be. Returns the action as that operation knows it. Collective.
    pub(super) fn select(
        &mut self,
        action: Action,
        fields: Option<usize>,
        element: Element,
    ) -> Result<Action> {
        let Some(remake) = &self.remake else { return Ok(action) };
        let mut variant = Variant::new(fields.unwrap_or(self.operations.0[0].0.fields), element);
        let mut known_as = action;
        match action {
            Action::Update(sides) | Action::Accumulate(sides) => {
                variant.sides = sides.filter(|sides| !sides.are_all());
            }
            Action::Transpose(from, to) => {
                let (pair, direction) = Pencil::pair(from, to)?;
                let is_forward = direction == Direction::Forward;
                known_as = if is_forward { Action::Forward } else { Action::Backward };
                variant.pencils = Some(pair);
            }
            _ => {}
        }
        self.current =
            self.operations.find_or_make(&self.comm, variant, Variant::to_string, remake)?;
        Ok(known_as)
    }
}
