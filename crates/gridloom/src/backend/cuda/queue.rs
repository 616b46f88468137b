//! The streams of one plan. Kernels go to whichever track the driver has chosen, so an operation
//! queues its work without knowing how that overlaps.

use gridloom_cuda::kernels::{MoveKernels, Scratch};
use gridloom_cuda::nvtx::Ranges;
use gridloom_cuda::{Event, Gpu, Handle, OwnStream, Stream, Whereabouts};
use parking_lot::Mutex;

use crate::error::require;
use crate::memory::Span;
use crate::{CudaEvent, CudaStream, Error, ErrorKind, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StreamRole {
    Packing,
    /// Copies to the host, and the transports that run in a stream.
    Sending,
    Unpacking,
    /// The work that needs no other rank. The three above overtake it.
    Alone,
    /// The stream that the run is ordered on.
    Caller,
}

const OWN_TRACKS: [StreamRole; 4] =
    [StreamRole::Packing, StreamRole::Sending, StreamRole::Unpacking, StreamRole::Alone];

pub(crate) struct Queue {
    pub gpu: &'static Gpu,
    /// Whether MPI is given device memory.
    pub is_direct: bool,
    pub ranges: Option<Ranges>,
    pub kernels: MoveKernels,
    own: Vec<OwnStream>,
    usual: Stream,
    /// Ties one stream to another, and is free again at once.
    tie: Event,
    state: Mutex<State>,
}

struct State {
    caller: Stream,
    /// What the caller has named for the next run.
    next: (Option<CudaStream>, Vec<CudaEvent>),
    track: StreamRole,
    scratches: [Scratch; OWN_TRACKS.len() + 1],
    /// The first launch that failed since the last check.
    failure: Option<Error>,
}

impl Queue {
    pub fn new(gpu: &'static Gpu, usual: CudaStream, is_direct: bool) -> Result<Queue> {
        let own =
            OWN_TRACKS.iter().map(|&track| Ok(OwnStream::new(gpu, track != StreamRole::Alone)?));
        let usual = adopt(gpu, usual)?;
        Ok(Queue {
            gpu,
            is_direct,
            ranges: Ranges::find(gpu),
            kernels: MoveKernels::load(gpu, None)?,
            own: own.collect::<Result<_>>()?,
            usual,
            tie: Event::new(gpu)?,
            state: Mutex::new(State {
                caller: usual,
                next: (None, Vec::with_capacity(4)),
                track: StreamRole::Caller,
                scratches: Default::default(),
                failure: None,
            }),
        })
    }

    pub fn name_stream(&self, stream: CudaStream) {
        self.state.lock().next.0 = Some(stream);
    }

    pub fn name_event(&self, event: CudaEvent) {
        self.state.lock().next.1.push(event);
    }

    /// Begins a run on the stream that was named for it, behind the events that were.
    pub fn begin(&self) -> Result<()> {
        let State { caller, next: (stream, events), track, .. } = &mut *self.state.lock();
        let mut events = events.drain(..);
        *track = StreamRole::Caller;
        *caller = stream.take().map_or(Ok(self.usual), |named| adopt(self.gpu, named))?;
        // SAFETY: as promised to `CudaEvent::from_raw`.
        Ok(events.try_for_each(|event| unsafe { caller.wait_raw(Handle(event.0)) })?)
    }

    pub fn stream(&self, track: StreamRole) -> Stream {
        self.own.get(track as usize).map_or_else(|| self.state.lock().caller, OwnStream::get)
    }

    /// Holds the later work of `track` back until all that `other` has now is done.
    pub fn follow(&self, track: StreamRole, other: StreamRole) -> Result<()> {
        Ok(self.stream(track).follow(self.stream(other), &self.tie)?)
    }

    /// Lets the plan's own streams begin where the caller's is now, and marks that point.
    pub fn fork(&self, point: &Event) -> Result<()> {
        point.record(self.stream(StreamRole::Caller))?;
        Ok(self.own.iter().try_for_each(|own| own.get().wait(point))?)
    }

    /// Lets the caller's stream go on where the plan's own end.
    pub fn join(&self) -> Result<()> {
        OWN_TRACKS.into_iter().try_for_each(|track| self.follow(StreamRole::Caller, track))
    }

    /// Waits until the plan's own streams have let go of all memory.
    pub fn drain(&self) {
        self.own.iter().for_each(|own| drop(own.get().synchronize()));
    }

    /// Sends the launches of `work` to `track`.
    pub fn on<R>(&self, track: StreamRole, work: impl FnOnce() -> R) -> R {
        let before = std::mem::replace(&mut self.state.lock().track, track);
        let result = work();
        self.state.lock().track = before;
        result
    }

    /// Lets `work` use the present track. The next `check` reports its failure.
    pub fn submit(&self, work: impl FnOnce((Stream, &mut Scratch)) -> gridloom_cuda::Result<()>) {
        let State { caller, track, scratches, failure, .. } = &mut *self.state.lock();
        let stream = self.own.get(*track as usize).map_or(*caller, OwnStream::get);
        if failure.is_none() {
            *failure = work((stream, &mut scratches[*track as usize])).err().map(Into::into);
        }
    }

    pub fn check(&self) -> Result<()> {
        self.state.lock().failure.take().map_or(Ok(()), Err)
    }

    /// An error unless this GPU's kernels can use all of `array`.
    pub fn require_reachable(&self, name: &str, array: Span) -> Result<()> {
        if array.len() == 0 {
            return Ok(());
        }
        let ours = self.gpu.ordinal;
        let Whereabouts::Device { ordinal, end } = self.gpu.whereabouts(array.address())? else {
            let message = format!("{name} is in host memory, but the plan runs on GPU {ours}");
            return Err(ErrorKind::InvalidArgument.error(message));
        };
        let theirs = ordinal.unwrap_or(ours);
        require!(theirs == ours, "{name} is on GPU {theirs}, but the plan runs on GPU {ours}");
        let room = end - array.address();
        require!(
            array.len() <= room,
            "{name} has {} bytes, but its allocation ends after {room}",
            array.len()
        );
        Ok(())
    }
}

fn adopt(gpu: &'static Gpu, stream: CudaStream) -> Result<Stream> {
    // SAFETY: as promised to `CudaStream::from_raw`.
    Ok(unsafe { gpu.adopt(Handle(stream.0)) }?)
}
