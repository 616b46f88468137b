//! A redistribution's plan without its element type.

use std::fmt;
use std::sync::Arc;

use crate::exec::Plan;
use crate::layout::shape_text;
use crate::{Compression, Direction, Error, Layout, Result};

pub(crate) struct RedistributePlan {
    pub plan: Plan,
    pub(super) facts: Arc<Facts>,
    /// Backward for the plan that [`reversed`](Self::reversed) gives.
    pub direction: Direction,
}

/// What was settled when the plan was made.
pub(super) struct Facts {
    /// The source and the target of a forward run.
    pub layouts: [Layout; 2],
    /// Why there is no way back, if there is none.
    pub no_reverse: Option<Error>,
    pub element_bytes: usize,
    pub fields: usize,
    /// Empty unless the plan is a transpose.
    pub grid: Vec<usize>,
    pub compression: Option<Compression>,
}

impl Facts {
    /// The problem in words, such as `redistribution of 8x8, elements of 4 bytes`.
    pub fn heading(&self) -> String {
        let (shape, bytes) = (shape_text(self.layouts[0].shape()), self.element_bytes);
        let fields = if self.fields > 1 { format!(", {} fields", self.fields) } else { "".into() };
        format!("redistribution of {shape}, elements of {bytes} bytes{fields}")
    }
}

impl RedistributePlan {
    pub fn source_and_target(&self) -> [&Layout; 2] {
        self.direction.source_and_target(self.facts.layouts.each_ref())
    }

    pub fn grid(&self) -> Option<&[usize]> {
        Some(&self.facts.grid[..]).filter(|grid| !grid.is_empty())
    }

    pub fn fields(&self) -> usize {
        self.facts.fields
    }

    /// The direction of the way back, or an error that says why there is none.
    pub fn reverse_direction(&self) -> Result<Direction> {
        self.facts.no_reverse.clone().map_or(Ok(self.direction.opposite()), Err)
    }

    pub fn reversed(&self) -> Result<RedistributePlan> {
        self.reverse_direction().map(|direction| self.shared(direction))
    }

    /// Another handle on the same program, which runs in this direction.
    pub fn shared(&self, direction: Direction) -> RedistributePlan {
        RedistributePlan { plan: self.plan.share(), facts: self.facts.clone(), direction }
    }
}

impl fmt::Display for RedistributePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([source, target], facts) = (self.source_and_target(), &self.facts);
        f.write_str(&facts.heading())?;
        self.grid().map_or(Ok(()), |grid| write!(f, ", grid {}", shape_text(grid)))?;
        facts.compression.map_or(Ok(()), |how| write!(f, ", compression {how}"))?;
        for (name, direction) in
            [("forward", Ok(self.direction)), ("reverse", self.reverse_direction())]
        {
            match direction.map(|direction| self.plan.mode_between_ranks(direction, 0)) {
                Ok(Some(mode)) => write!(f, "\n  {name} by {mode}")?,
                Ok(None) => write!(f, "\n  {name} by a copy within each rank")?,
                Err(_) => write!(f, "\n  no {name}")?,
            }
        }
        for (name, layout) in [("from", source), ("to", target)] {
            write!(f, "\n  this rank: {name} {} in order {:?}", layout.region(), layout.order())?;
        }
        f.write_str(&self.plan.describe_resources())
    }
}
