//! A dtFFT plan as a set of gridloom's, each made when it is first needed.
//!
//! Every call that makes one is collective, so all ranks make the same ones in the same order.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use gridloom::{Communicator, Workspace};

use crate::agreement::on_all_ranks;
use crate::arguments::{Agreed, Arguments, Ranks};
use crate::backend::Backend;
use crate::boxes::volume;
use crate::choices::{Direction, Executor, Family, Precision, Stage};
use crate::code::{Code, Result, require};
use crate::config::Config;
use crate::decomposition::Decomposition;
use crate::factory::Factory;
use crate::handles;
use crate::route::{Operation, Route};
use crate::runner::{Arrays, Flight, Runner};

/// What one of gridloom's plans is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Transform,
    /// Blocking calls along this forward route, and back.
    Move(Route),
    /// Started ones. They overlap, and ranks end them in any order, so each has its own staging.
    Start(Route),
}

pub struct Plan {
    /// By route, with their requests. They come first, since dropping one finishes it.
    flights: BTreeMap<Route, (usize, Flight)>,
    pub runners: BTreeMap<Purpose, Box<dyn Runner>>,
    workspace: Workspace,
    pub comm: Communicator,
    /// The plan's place among those that rank 0 has made, from 1.
    number: usize,
    pub ranks: Ranks,
    pub arguments: Arguments,
    pub config: Config,
    pub boxes: Decomposition,
    pub dims: Vec<i32>,
    /// With dtFFT's leading 1.
    pub grid: Vec<i32>,
}

impl Plan {
    /// Makes what the plan is mainly for: the transform, or with no executor all moves. Collective.
    pub fn new(agreed: Agreed, ranks: Ranks, comm: Communicator) -> Result<Plan> {
        let Agreed { arguments, config, boxes, dims } = agreed;
        let grid = [1, boxes.grid[0] as i32, boxes.grid[1] as i32][..boxes.ndims].to_vec();
        let (flights, runners, workspace) = Default::default();
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let number = comm.all_gather(MADE.fetch_add(1, Relaxed) + 1)?[0];
        let mut plan = Plan {
            flights,
            runners,
            workspace,
            comm,
            number,
            ranks,
            arguments,
            config,
            boxes,
            dims,
            grid,
        };
        if plan.arguments.executor != Executor::None {
            plan.runner(Purpose::Transform)?;
            return Ok(plan);
        }
        for operation in [Operation::Transpose, Operation::Reshape] {
            for &number in operation.types() {
                if let Ok(route) = operation.route(number, &plan.boxes) {
                    plan.runner(Purpose::Move(route.forward()))?;
                }
            }
        }
        Ok(plan)
    }

    /// Collective, unless it exists.
    fn runner(&mut self, purpose: Purpose) -> Result<&mut dyn Runner> {
        if !self.runners.contains_key(&purpose) {
            let Plan { comm, arguments, boxes, workspace, .. } = &*self;
            let factory = Factory { comm, arguments, boxes, workspace };
            let made = match purpose {
                Purpose::Transform => factory.transform(),
                Purpose::Move(route) => factory.mover(route),
                Purpose::Start(route) => {
                    Factory { workspace: &Workspace::new(), ..factory }.mover(route)
                }
            };
            // The arguments have been checked, so a refusal is that of a method.
            self.runners.insert(purpose, made.map_err(|e| Code::of(e, Code::InvalidBackend))?);
        }
        Ok(self.runners.get_mut(&purpose).expect("just made").as_mut())
    }

    /// Of a real number.
    fn part_bytes(&self) -> usize {
        if self.arguments.precision == Precision::Double { 8 } else { 4 }
    }

    pub fn element_bytes(&self) -> usize {
        self.part_bytes() * if self.arguments.family == Family::C2c { 2 } else { 1 }
    }

    /// That of the first exchange, if tuning picks it.
    pub fn backend(&self, operation: Operation) -> Backend {
        let is_relevant = |purpose: &Purpose| match purpose {
            Purpose::Transform => operation == Operation::Transpose,
            Purpose::Move(route) | Purpose::Start(route) => route.operation() == operation,
        };
        let tuned = || {
            let mut runners = self.runners.iter().filter(|(purpose, _)| is_relevant(purpose));
            let first =
                runners.find_map(|(_, runner)| runner.report().exchanges.into_iter().next());
            first.map_or(Backend::Adaptive, |one| Backend::standing_for(one.method, one.schedule))
        };
        match self.arguments.travel(operation).backend {
            // dtFFT keeps this one also where nothing travels.
            Some(Backend::Datatype) => Backend::Datatype,
            _ if self.comm.size() == 1 => Backend::None,
            named => named.unwrap_or_else(tuned),
        }
    }

    /// The outcome of this rank's checks of a call, once all ranks have made the same call.
    pub fn agreed<T>(&self, checked: Result<T>, function: &str, number: c_int) -> Result<T> {
        let (rank, plan) = (self.comm.rank(), self.number);
        let what = format_args!(
            "their calls: rank {rank} is in {function} with type {number} on plan {plan}"
        );
        on_all_ranks(checked, (what, (function, number, plan)), &self.comm)
    }

    /// The direction of an execution that may go ahead.
    pub fn checked_direction(
        &self,
        direction: c_int,
        arrays: Arrays,
        aux: usize,
    ) -> Result<Direction> {
        let direction = Direction::from_c(direction).ok_or(Code::InvalidExecuteType)?;
        let (boxes, only_moves) = (&self.boxes, self.arguments.executor == Executor::None);
        let ends_in_pencils = boxes.has_bricks() && boxes.output != Stage::ZBricks;
        let needs_two = only_moves && (boxes.ndims == 2 || boxes.is_y_slab || ends_in_pencils);
        require(!(needs_two && arrays.are_one()), Code::InplaceTranspose)?;
        require(!arrays.include(aux), Code::InvalidAux)?;
        require(!only_moves || self.arguments.family != Family::R2c, Code::R2cExecuteCalled)?;
        require(self.flights.is_empty(), Code::TransposeActive)?;
        let whole = self.whole_route();
        let route = if direction == Direction::Forward { whole } else { whole.reversed() };
        self.require_usable(route, arrays).map(|()| direction)
    }

    fn whole_route(&self) -> Route {
        Route { from: self.boxes.input(), to: self.boxes.output }
    }

    pub fn execute(&mut self, direction: Direction, arrays: Arrays) -> Result<()> {
        let purpose = match self.arguments.executor {
            Executor::None => Purpose::Move(self.whole_route()),
            _ => Purpose::Transform,
        };
        self.runner(purpose)?.run(direction, arrays).map_err(|error| self.failure(error))
    }

    /// The route of a transpose or reshape that may go ahead.
    pub fn checked_route(
        &self,
        operation: Operation,
        number: c_int,
        arrays: Arrays,
        aux: usize,
    ) -> Result<Route> {
        let (unknown, in_place) = match operation {
            Operation::Transpose => (Code::InvalidTransposeType, Code::InplaceTranspose),
            Operation::Reshape => (Code::InvalidReshapeType, Code::InplaceReshape),
        };
        require(operation.types().contains(&number), unknown)?;
        let route = operation.route(number, &self.boxes);
        if operation == Operation::Transpose {
            route?;
        }
        require(!arrays.are_one(), in_place)?;
        let route = route?;
        require(!arrays.include(aux), Code::InvalidAux)?;
        // dtFFT has this code for reshapes too.
        require(!self.flights.contains_key(&route), Code::TransposeActive)?;
        self.require_usable(route, arrays).map(|()| route)
    }

    pub fn run(&mut self, route: Route, arrays: Arrays) -> Result<()> {
        let forward = route.forward();
        let direction = if route == forward { Direction::Forward } else { Direction::Backward };
        let runner = self.runner(Purpose::Move(forward))?;
        runner.run(direction, arrays).map_err(|error| self.failure(error))
    }

    /// Gives the request.
    pub fn start(&mut self, route: Route, arrays: Arrays) -> Result<usize> {
        let started = self.runner(Purpose::Start(route))?.start(arrays);
        let (flight, request) = (started.map_err(|error| self.failure(error))?, handles::fresh());
        self.flights.insert(route, (request, flight));
        Ok(request)
    }

    pub fn end(&mut self, operation: Operation, request: usize) -> Result<()> {
        let route = self.flights.iter().find(|(_, (own, _))| *own == request).map(|found| *found.0);
        let route = route.filter(|route| route.operation() == operation);
        if let Some((_, flight)) = route.and_then(|route| self.flights.remove(&route)) {
            return Ok(flight.finish().map(drop)?);
        }
        // Ranks end requests in any order, so they cannot agree here. Others may be waiting for data.
        for (_, flight) in self.flights.values() {
            while !flight.test()? {
                thread::yield_now();
            }
        }
        Err(if request == 0 { Code::InvalidUsage } else { Code::InvalidRequest })
    }

    fn require_usable(&self, route: Route, arrays: Arrays) -> Result<()> {
        let is_empty = |stage| self.boxes.block(stage).map(volume) == Some(0);
        let are_empty = [route.from, route.to].map(is_empty);
        require(arrays.are_usable(are_empty, self.part_bytes()), Code::InvalidUsage)?;
        require(!self.config.is_on_gpu() || arrays.are_on_gpu(are_empty), Code::NotDevicePtr)
    }

    /// Lengths are right by construction, so gridloom can refuse only where an array lies.
    fn failure(&self, error: gridloom::Error) -> Code {
        Code::of(
            error,
            if self.config.is_on_gpu() { Code::NotDevicePtr } else { Code::InvalidUsage },
        )
    }
}
