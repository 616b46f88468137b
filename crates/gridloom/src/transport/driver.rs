//! The one exchange driver: a producer fills messages chunk by chunk, a consumer empties them.

use super::{Exchange, METHODS, Transport};
use crate::comm::Communicator;
use crate::device::Storage;
use crate::layout::Region;
use crate::memory::Span;
use crate::options::Settings;
use crate::pattern::Pattern;
use crate::{Method, Result};

/// A transport bound to some exchanges, which take turns in its inbox.
pub(crate) struct Channel {
    comm: Communicator,
    transport: Box<dyn Transport>,
    exchanges: Vec<Exchange>,
    /// A place for each message being written, and later for each one that has arrived.
    places: Vec<Span>,
    current: usize,
}

impl Channel {
    /// Collective. Each pattern comes with the bytes of its element.
    pub fn bind(
        comm: &Communicator,
        method: Method,
        patterns: Vec<(Pattern, usize)>,
        settings: &Settings,
    ) -> Result<Channel> {
        let messages =
            |(pattern, _): &(Pattern, _)| pattern.sends.len().max(pattern.receives.len());
        let places = vec![Span::EMPTY; patterns.iter().map(messages).max().unwrap_or(0)];
        let exchange =
            |(index, (pattern, element_bytes))| Exchange { pattern, element_bytes, index };
        let exchanges: Vec<_> = patterns.into_iter().enumerate().map(exchange).collect();
        let listed = METHODS.iter().find(|(listed, _)| *listed == method);
        let (_, bind) = listed.expect("every method is listed");
        Ok(Channel {
            comm: comm.clone(),
            transport: bind(comm, &exchanges, settings)?,
            exchanges,
            places,
            current: 0,
        })
    }

    /// Runs an exchange. `produce` writes a region of this rank's box into the storage that it is
    /// given; each chunk leaves while the next is produced.
    pub fn exchange(
        &mut self,
        index: usize,
        mut produce: impl FnMut(&Region, &Storage),
    ) -> Result<()> {
        self.current = index;
        let (exchange, transport) = (&self.exchanges[index], &mut self.transport);
        let places = &mut self.places;
        transport.open(exchange)?;
        for (chunk, region) in exchange.pattern.chunks.iter().enumerate() {
            self.comm.wait(|| transport.reserve(exchange, chunk, places))?;
            let messages = &exchange.pattern.sends;
            produce(region, &Storage::Chunk { messages, chunk, places });
            transport.send(exchange, chunk)?;
        }
        self.comm.wait(|| transport.arrived(exchange))?;
        for (place, (_, bytes)) in places.iter_mut().zip(exchange.receives()) {
            *place = transport.inbox().part(bytes);
        }
        Ok(())
    }

    /// What the last exchange delivered. The consumer may read and change it until `release`.
    pub fn inbox(&self) -> Storage<'_> {
        Storage::Messages {
            messages: &self.exchanges[self.current].pattern.receives,
            places: &self.places,
        }
    }

    /// Ends the consumer's turn.
    pub fn release(&mut self) {
        self.transport.release();
    }

    pub fn workspace_bytes(&self) -> usize {
        self.transport.workspace_bytes()
    }
}
