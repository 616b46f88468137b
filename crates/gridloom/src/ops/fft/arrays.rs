//! The caller's arrays for one run: how many fields they hold, and where each lies.

use crate::comm::MinMax;
use crate::error::require;
use crate::exchange::{Context, Staging};
use crate::memory::Span;
use crate::ops::flight::Fields;
use crate::{Layout, Result};

const NAMES: [&str; 2] = ["the field", "the spectrum"];

pub(super) enum Given<'a> {
    /// The field's, and the spectrum's.
    Apart([Fields<'a>; 2]),
    /// One after another, each field with room for either.
    InPlace(Span),
}

/// All pairs are the field's, and the spectrum's.
pub(super) struct Arrays {
    pub layouts: [Layout; 2],
    element_bytes: [usize; 2],
    batch: usize,
    /// If runs can differ in their fields.
    poll: Option<MinMax>,
    /// Those of the last run.
    pub fields: [Vec<Span>; 2],
}

impl Arrays {
    /// Collective.
    pub fn new(
        context: &Context,
        layouts: [Layout; 2],
        element_bytes: [usize; 2],
        batch: usize,
    ) -> Result<Arrays> {
        let activity = || context.name.activity("counting its fields");
        let poll = (batch > 1).then(|| MinMax::new(context.comm, activity())).transpose()?;
        let fields = [(); 2].map(|()| Vec::with_capacity(batch));
        Ok(Arrays { layouts, element_bytes, batch, poll, fields })
    }

    /// Of one field.
    pub fn bytes(&self) -> [usize; 2] {
        [0, 1].map(|side| self.layouts[side].len() * self.element_bytes[side])
    }

    pub fn batch(&self) -> usize {
        self.batch
    }

    pub fn in_place_bytes(&self) -> usize {
        self.in_place_len() * self.element_bytes[1]
    }

    /// The elements of the spectrum's type that hold either.
    pub fn in_place_len(&self) -> usize {
        self.bytes().into_iter().fold(0, usize::max).div_ceil(self.element_bytes[1])
    }

    /// Checks the arrays, and enters them in `fields`. Collective.
    pub fn take(&mut self, given: Given, staging: &Staging) -> Result<()> {
        let count = self.count(&given)?;
        match given {
            Given::Apart(both) => {
                for (side, fields) in both.into_iter().enumerate() {
                    let form = (&self.layouts[side], self.element_bytes[side], count);
                    fields.list(NAMES[side], form, &mut self.fields[side])?;
                }
            }
            Given::InPlace(all) => {
                let (len, each) = (all.len() / self.element_bytes[1], self.in_place_len());
                require!(
                    len == count * each,
                    "the array has {len} elements, but a field in place takes {each}"
                );
                for (bytes, fields) in self.bytes().into_iter().zip(&mut self.fields) {
                    fields.clear();
                    fields.extend(all.split(count).map(|field| field.part(0..bytes)));
                }
            }
        }
        (0..2).try_for_each(|side| staging.require_reachable(NAMES[side], &self.fields[side]))
    }

    /// A rank with no points cannot tell from stacked arrays, and learns it from the others.
    fn count(&mut self, given: &Given) -> Result<usize> {
        let stacked = |name, all: &Span, each: usize, element_bytes: usize| {
            (each > 0).then(|| {
                let (len, batch) = (all.len() / element_bytes, self.batch);
                require!(
                    batch == 1 || (len.is_multiple_of(each) && (1..=batch).contains(&(len / each))),
                    "{name} has {len} elements, but the plan takes 1 to {batch} fields of {each}"
                );
                Ok((len / each).clamp(1, batch))
            })
        };
        let of_side = |(side, fields): (usize, &Fields)| match fields {
            Fields::Stacked(all) => {
                stacked(NAMES[side], all, self.layouts[side].len(), self.element_bytes[side])
            }
            Fields::Separate(each) => Some(Ok(each.len())),
        };
        let own = match given {
            Given::Apart(both) => both.iter().enumerate().find_map(of_side),
            Given::InPlace(all) => {
                stacked("the array", all, self.in_place_len(), self.element_bytes[1])
            }
        };
        let (own, batch) = (own.transpose()?, self.batch);
        if let Some(own) = own {
            require!(
                (1..=batch).contains(&own),
                "{own} fields are given, but the plan's batch allows 1 to {batch}"
            );
        }
        let [least, most] = self.poll.as_mut().map_or(Ok([1; 2]), |poll| poll.extremes(own))?;
        require!(least == most, "some ranks have given {least} fields, and others {most}");
        Ok(least)
    }
}

/// Whether any field begins where its spectrum does.
pub(super) fn are_in_place(sources: &[Span], targets: &[Span]) -> bool {
    let is_shared = |(a, b): (&Span, &Span)| a.start() == b.start() && a.len().min(b.len()) > 0;
    sources.iter().zip(targets).any(is_shared)
}
