//! Who sends what to whom, and in which order it lies on the wire. A pattern is plain data: it
//! knows no device or element type.

mod decomposition;
mod halo;
mod load;
mod redistribution;
mod route;

pub(crate) use crate::geometry::{Loops, Message, Patch};
pub(crate) use decomposition::{Decomposition, particulars};
pub(crate) use halo::{Domain, Frame, Image};
pub use load::Load;
pub(crate) use redistribution::{Chunking, Slices, Wire, redistribution};
pub(crate) use route::{Route, Step};

/// One rank's part in an exchange.
#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    /// Starting with the next rank, so that the ranks do not all address one peer at once.
    pub sends: Vec<Message>,
    pub receives: Vec<Message>,
}

impl Pattern {
    /// Messages of one piece, whose contents the operation arranges. Each is a peer and a length.
    pub fn flat([sends, receives]: [impl Iterator<Item = (usize, usize)>; 2]) -> Pattern {
        let message = |(first_piece, (peer, len))| {
            let pieces = vec![Patch::line(len)];
            Message { peer, axis: None, first_chunk: 0, first_piece, pieces }
        };
        let [sends, receives] = [sends, receives].map(|all| all.enumerate().map(message).collect());
        Pattern { sends, receives }
    }

    /// The pieces sent or the pieces received, whichever are more.
    pub fn pieces(&self) -> usize {
        let count = |messages: &[Message]| messages.iter().map(|m| m.pieces.len()).sum::<usize>();
        count(&self.sends).max(count(&self.receives))
    }

    /// The same for a rank that copies its own block itself. Its message to itself comes last.
    pub fn without(mut self, rank: usize) -> Pattern {
        self.sends.pop_if(|message| message.peer == rank);
        self.receives.pop_if(|message| message.peer == rank);
        self
    }
}
