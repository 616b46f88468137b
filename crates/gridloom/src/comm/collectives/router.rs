//! The crystal router for data that travels once. No rank needs to know who will send to it.

use std::mem::ManuallyDrop;

use bytemuck::Pod;

use super::bisection::Stage;
use crate::Result;
use crate::comm::Communicator;
use crate::comm::messages::Transfers;
use crate::comm::tags::CollectiveKind;
use crate::memory::{self, Span, TryGrow};

/// What a rank holds between the stages.
pub(crate) trait Freight {
    type Word: Pod;

    /// Gives up what is bound for the far half.
    fn unload(&mut self, stage: &Stage) -> Result<Vec<Self::Word>>;

    /// Takes what `sender` has unloaded in this stage.
    fn load(&mut self, sender: usize, words: Vec<Self::Word>) -> Result<()>;
}

/// Items with the rank that they go to, or that they have come from.
pub(crate) type Parcel<T> = (usize, Vec<T>);

impl Communicator {
    /// Takes `freight` through all stages, in messages of at most `cap` bytes. Collective: it fails on
    /// all ranks or on none.
    pub(crate) fn carry<F: Freight>(&self, freight: &mut F, cap: usize) -> Result<()> {
        let queue_for = |words: usize| {
            memory::set_aside(Transfers::queue_bytes(words * size_of::<F::Word>(), cap))
        };
        // A rank that runs out of memory goes on with empty messages, so that none waits for it.
        let mut outcome = Ok(());
        self.collectively(|| {
            self.require_uninterrupted()?;
            self.enter(CollectiveKind::Route.tag(), 0)?;
            for stage in Stage::all(self.rank(), self.size()) {
                let (to, from) = (&[stage.to][..], &stage.from[..]);
                let unloaded = outcome.clone().and_then(|()| {
                    let leaving = freight.unload(&stage)?;
                    Ok((Some(queue_for(leaving.len())?), leaving))
                });
                let (_sends, mut leaving) = unloaded.unwrap_or_else(|error| {
                    outcome = Err(error);
                    (None, Vec::new())
                });
                let lengths = self.hop_word((leaving.len(), to), from)?;
                let rooms = outcome.clone().and_then(|()| {
                    let queue = queue_for(lengths.iter().sum())?;
                    Ok((
                        Some(queue),
                        lengths.into_iter().map(memory::zeros).collect::<Result<_>>()?,
                    ))
                });
                if self.hop_word((usize::from(rooms.is_ok()), from), to)? == [0] {
                    leaving.clear();
                }
                let (_receives, rooms) = rooms.unwrap_or_else(|error| {
                    outcome = Err(error);
                    (None, vec![Vec::new(); from.len()])
                });
                for (&sender, words) in
                    from.iter().zip(self.hop((leaving, to), (rooms, from), cap)?)
                {
                    outcome = outcome.clone().and_then(|()| freight.load(sender, words));
                }
            }
            Ok(())
        })?;
        self.agree(outcome)
    }

    /// Sends a word to some ranks, and returns the word of each of `senders`.
    fn hop_word(&self, (word, to): (usize, &[usize]), senders: &[usize]) -> Result<Vec<usize>> {
        let rooms = vec![vec![0]; senders.len()];
        Ok(self.hop((vec![word], to), (rooms, senders), usize::MAX)?.concat())
    }

    /// Sends `leaving` to each of `receivers`, and fills a room from each of `senders`.
    fn hop<T: Pod>(
        &self,
        (leaving, receivers): (Vec<T>, &[usize]),
        (rooms, senders): (Vec<Vec<T>>, &[usize]),
        cap: usize,
    ) -> Result<Vec<Vec<T>>> {
        // MPI cannot cancel a send, so after a failure these are never freed.
        let mut memory = ManuallyDrop::new((leaving, rooms));
        let mut transfers = Transfers::new(self, CollectiveKind::Route.tag(), cap);
        for (room, &sender) in memory.1.iter_mut().zip(senders) {
            // SAFETY: the vector is left alone until the wait has succeeded.
            unsafe { transfers.receive(Span::of_mut(room), sender) }?;
        }
        let leaving = Span::of(&memory.0);
        for &receiver in receivers {
            // SAFETY: the vector is neither changed nor freed until the wait has succeeded.
            unsafe { transfers.send(leaving, leaving.len(), receiver) }?;
        }
        transfers.wait(|| CollectiveKind::Route.activity())?;
        Ok(ManuallyDrop::into_inner(memory).1)
    }

    /// Takes each parcel to its rank, and returns those for this one by ascending sender. Empty
    /// ones are dropped. Collective.
    pub(crate) fn deliver<T: Pod>(
        &self,
        parcels: impl IntoIterator<Item = Parcel<T>>,
        cap: usize,
    ) -> Result<Vec<Parcel<T>>> {
        let label = |(to, items): Parcel<T>| ([self.rank(), to, items.len()], items);
        let filled = parcels.into_iter().filter(|(_, items)| !items.is_empty());
        let mut held = Parcels(filled.map(label).collect());
        self.carry(&mut held, cap)?;
        held.0.sort_by_key(|([from, ..], _)| *from);
        Ok(held.0.into_iter().map(|([from, ..], items)| (from, items)).collect())
    }
}

/// A parcel's sender, its receiver and its length.
type Label = [usize; 3];

struct Parcels<T>(Vec<(Label, Vec<T>)>);

impl<T: Pod> Freight for Parcels<T> {
    type Word = u8;

    fn unload(&mut self, stage: &Stage) -> Result<Vec<u8>> {
        let is_far = |([_, to, _], _): &mut (Label, _)| stage.far.contains(to);
        let leaving: Vec<_> = self.0.extract_if(.., is_far).collect();
        let size = |(label, items): &(Label, Vec<T>)| size_of_val(label) + size_of_val(&items[..]);
        let mut bytes = memory::reserved(leaving.iter().map(size).sum())?;
        for (label, items) in leaving {
            bytes.extend_from_slice(bytemuck::bytes_of(&label));
            bytes.extend_from_slice(bytemuck::cast_slice(&items));
        }
        Ok(bytes)
    }

    fn load(&mut self, _: usize, bytes: Vec<u8>) -> Result<()> {
        let mut rest = &bytes[..];
        while let Some(label) = rest.split_off(..size_of::<Label>()) {
            let label: Label = bytemuck::pod_read_unaligned(label);
            let mut items = memory::filled(T::zeroed(), label[2])?;
            let content = rest.split_off(..size_of_val(&items[..])).expect("parcels are whole");
            bytemuck::cast_slice_mut(&mut items).copy_from_slice(content);
            self.0.try_push((label, items))?;
        }
        Ok(())
    }
}
