//! A pattern rewritten for the crystal router: what one rank passes on, keeps and delivers in each
//! stage. Every message travels whole, and all figures count elements, whatever their size.

use std::ops::Range;

use crate::Result;
use crate::comm::{Communicator, Routable, Stage};

/// The stages in which this rank has something to send or to receive. Each stage fills one of two
/// working buffers from the other: first with what leaves, then with what stays, and then with what
/// arrives.
#[derive(Debug, Default)]
pub(crate) struct CrystalRoute {
    pub steps: Vec<RouteStep>,
}

/// What this rank does in one stage of the router.
#[derive(Debug, Default)]
pub(crate) struct RouteStep {
    /// The indices of this rank's own messages that leave in this stage. They begin the buffer.
    pub departing: Vec<usize>,
    /// The ranges of the other buffer that are copied next: those that leave, then those that stay.
    pub moved: Vec<Range<usize>>,
    /// The rank to send to, and the range of the buffer that is sent.
    pub send: Option<(usize, Range<usize>)>,
    /// Each rank to receive from, and the range of the buffer that it fills.
    pub receives: Vec<(usize, Range<usize>)>,
    /// The sender of each message that has reached this rank, and its place in the buffer.
    pub delivered: Vec<(usize, usize)>,
    /// The elements that the buffer holds.
    pub len: usize,
}

/// A message's sender, its receiver and its length.
type Label = [usize; 3];

/// Builds a route by sending each message's label along the way that the message will take.
struct RouteBuilder {
    rank: usize,
    /// This rank's messages that have not set out, each with its index.
    waiting: Vec<(Label, usize)>,
    /// Other ranks' messages on their way through this one, each with its place in the buffer.
    passing: Vec<(Label, usize)>,
    route: CrystalRoute,
    /// Whether the present stage has a step yet.
    has_step: bool,
}

impl CrystalRoute {
    /// Finds this rank's route. `messages` gives the receiver and the length of each message that
    /// it sends, and `cap` is the most bytes in one message of labels. Collective.
    pub fn survey(
        comm: &Communicator,
        messages: impl Iterator<Item = (usize, usize)>,
        cap: usize,
    ) -> Result<CrystalRoute> {
        let rank = comm.rank();
        let waiting = messages.enumerate().map(|(index, (to, len))| ([rank, to, len], index));
        let (waiting, passing) = (waiting.collect(), Vec::new());
        let mut builder = RouteBuilder {
            rank,
            waiting,
            passing,
            route: CrystalRoute::default(),
            has_step: false,
        };
        comm.route_in_stages(&mut builder, cap)?;
        Ok(builder.route)
    }

    /// The elements of each working buffer.
    pub fn buffer_lengths(&self) -> [usize; 2] {
        [0, 1].map(|first| self.steps.iter().skip(first).step_by(2).fold(0, |n, s| s.len.max(n)))
    }
}

impl RouteStep {
    /// Appends a range of the other buffer to this one, and returns its new place.
    fn take(&mut self, start: usize, len: usize) -> usize {
        match self.moved.last_mut() {
            Some(last) if last.end == start => last.end += len,
            _ => self.moved.push(start..start + len),
        }
        self.grow(len).start
    }

    /// Appends `len` elements to the buffer, and returns their range.
    fn grow(&mut self, len: usize) -> Range<usize> {
        self.len += len;
        self.len - len..self.len
    }
}

impl RouteBuilder {
    /// Appends the messages that stay on this rank to a step's buffer, and adds the step to the
    /// route.
    fn add(&mut self, mut step: RouteStep) {
        for ([.., len], place) in &mut self.passing {
            *place = step.take(*place, *len);
        }
        self.route.steps.push(step);
        self.has_step = true;
    }
}

impl Routable for RouteBuilder {
    type Word = Label;

    fn take_outgoing(&mut self, stage: &Stage) -> Result<Vec<Label>> {
        let is_far = |([_, to, _], _): &mut (Label, usize)| stage.far.contains(to);
        let (mut step, mut labels) = (RouteStep::default(), Vec::new());
        for (label, index) in self.waiting.extract_if(.., is_far) {
            step.departing.push(index);
            step.grow(label[2]);
            labels.push(label);
        }
        for (label, place) in self.passing.extract_if(.., is_far) {
            step.take(place, label[2]);
            labels.push(label);
        }
        self.has_step = false;
        if !labels.is_empty() {
            self.add(RouteStep { send: Some((stage.to, 0..step.len)), ..step });
        }
        Ok(labels)
    }

    fn add_incoming(&mut self, sender: usize, labels: Vec<Label>) -> Result<()> {
        if labels.is_empty() {
            return Ok(());
        } else if !self.has_step {
            self.add(RouteStep::default());
        }
        let step = self.route.steps.last_mut().expect("the stage has a step");
        let start = step.len;
        for label @ [from, to, len] in labels {
            let place = step.grow(len).start;
            match to == self.rank {
                true => step.delivered.push((from, place)),
                false => self.passing.push((label, place)),
            }
        }
        step.receives.push((sender, start..step.len));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_stages_are_dropped() {
        let routes = Communicator::threads(8, |comm| {
            let messages = [(7, 5)].into_iter().filter(|_| comm.rank() == 0);
            CrystalRoute::survey(comm, messages, 1).unwrap().steps.len()
        });
        // The message goes by way of ranks 4 and 6.
        assert_eq!(routes.unwrap(), [1, 0, 0, 0, 2, 0, 2, 1]);
    }
}
