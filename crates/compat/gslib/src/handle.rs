//! gslib's `struct gs_data`: a gather-scatter, and its runs.

use std::env;
use std::ffi::c_int;

use gridloom::internal::collected;
use gridloom::untyped::{Action, Arguments, Call, Memory, Plan, Subject, Value};
use gridloom::{Communicator, Dtype, Error, Operator, Reduction, Result};

use crate::arguments::{How, Method};
use crate::call::invalid;
use crate::holders;
use crate::prefixes::Prefixes;

pub struct Handle {
    plan: Plan,
    ranks: usize,
    /// The entries up to the last one with an id. The program's arrays may end there.
    pub entries: usize,
    /// The entries whose group has no unflagged member, and so gets the operator's identity.
    unread: Vec<usize>,
    /// For `gs_pairwise`: the values that each peer sends to this rank, by ascending peer.
    message_sizes: Option<Vec<c_int>>,
    /// Whether ranks pass on each other's messages. A start then completes its run, since a rank may go on to
    /// block in the program's own MPI calls.
    is_routed: bool,
    started: Option<Started>,
    /// The ticket of the latest start, until it is used.
    pub ticket: Option<c_int>,
}

/// A run in flight.
struct Started {
    fields: Vec<Memory>,
    how: How,
    prefixes: Option<Prefixes>,
}

/// The options of a handle's plan. gridloom's variables win over gslib's method and over one thread a rank.
fn options(method: Method) -> Arguments {
    let mut options = Arguments::default();
    options.set("device", Value::text("cpu"));
    let is_unset = |variable| env::var_os(variable).is_none_or(|value| value.is_empty());
    if is_unset("GRIDLOOM_THREADS") {
        options.set("threads", Value::text(1));
    }
    // Programs choose these two methods where a rank would have too many peers.
    if matches!(method, Method::CrystalRouter | Method::AllReduce) && is_unset("GRIDLOOM_METHOD") {
        options.set("method", Value::text("crystal"));
    }
    options
}

fn reduction(operator: Operator, components: usize, is_transposed: bool) -> Reduction {
    let reduction = operator.interleaved(components);
    if is_transposed { reduction.transposed() } else { reduction }
}

impl Handle {
    /// Collective.
    pub fn new(comm: &Communicator, ids: &[i64], method: Method) -> Result<Handle> {
        let ids = &ids[..ids.iter().rposition(|&id| id != 0).map_or(0, |last| last + 1)];
        let mut plan = Plan::new(comm, Ok((Subject::Ids(ids), options(method))))?;

        // A run on each entry's rank and its negative gives the highest and the lowest rank that the run reads.
        let own = [comm.rank() as i32, -(comm.rank() as i32)];
        let mut ranks_read = |is_transposed| -> Result<Vec<[i32; 2]>> {
            let mut ranks = comm.agree(collected(ids.iter().map(|_| own)))?;
            let address = ranks.as_mut_ptr().expose_provenance();
            let to = &[Memory { address, elements: 2 * ids.len(), dtype: Some(Dtype::Int32) }];
            let action = Action::Apply(reduction(Operator::Max, 2, is_transposed));
            // SAFETY: the vector outlives the run, and nothing else uses it meanwhile.
            unsafe {
                plan.run(&Call { action, from: &[], to, may_be_stacked: false, is_start: false })
            }?;
            Ok(ranks)
        };
        let forward = ranks_read(false)?;
        let unread =
            comm.agree(collected((0..ids.len()).filter(|&entry| forward[entry][0] == i32::MIN)))?;
        let message_sizes = match method {
            _ if comm.size() == 1 => Some(Vec::new()),
            Method::Pairwise => {
                let transposed = ranks_read(true)?;
                let may_be_shared =
                    |entry: usize| forward[entry] != own || transposed[entry] != own;
                Some(holders::message_sizes(comm, ids, may_be_shared)?)
            }
            _ => None,
        };
        let exchanges = plan.gather_scatter()?.report().exchanges;
        let is_routed =
            exchanges.iter().any(|exchange| exchange.method == gridloom::Method::Crystal);
        let (ranks, entries) = (comm.size(), ids.len());
        Ok(Handle {
            plan,
            ranks,
            entries,
            unread,
            message_sizes,
            is_routed,
            started: None,
            ticket: None,
        })
    }

    pub fn ranks(&self) -> usize {
        self.ranks
    }

    pub fn message_sizes(&self) -> Result<&[c_int]> {
        let missing = || self.refuse(invalid("the handle was not set up with gs_pairwise"));
        self.message_sizes.as_deref().ok_or_else(missing)
    }

    /// Tells the other ranks of an error on this one, and waits a few seconds at most for them to hear it.
    pub fn refuse(&self, reason: Error) -> Error {
        self.plan.refuse(reason)
    }

    /// Runs or starts the gather-scatter, once the handle's previous run is complete. Collective.
    ///
    /// # Safety
    /// The fields are null, or valid until the run is complete. Until then nothing else uses the entries that
    /// it combines.
    #[inline]
    pub unsafe fn run(&mut self, fields: &[Memory], how: How, is_start: bool) -> Result<()> {
        self.finish()?;
        if how.fields == 0 || how.components == 0 {
            return Ok(());
        }
        let is_start = is_start && !self.is_routed;
        let mut run = |to: &[Memory], operator, components| {
            let action = Action::Apply(reduction(operator, components, how.is_transposed));
            // SAFETY: the caller keeps its fields until the run is complete, and so does this handle its prefixes.
            unsafe {
                self.plan.run(&Call { action, from: &[], to, may_be_stacked: false, is_start })
            }
        };
        let prefixes = match how.operator {
            Some(operator) => run(fields, operator, how.components).map(|()| None)?,
            // SAFETY: the fields are null or valid.
            None => match unsafe { Prefixes::of(fields, how.dtype) } {
                Ok(mut prefixes) => {
                    run(&prefixes.fields(), Operator::Min, Prefixes::NUMBERS * how.components)?;
                    Some(prefixes)
                }
                Err(reason) => return Err(self.refuse(reason)),
            },
        };
        match is_start {
            true => self.started = Some(Started { fields: fields.to_vec(), how, prefixes }),
            // SAFETY: the run has checked the fields, and is over.
            false => unsafe { self.complete(fields, how, prefixes) },
        }
        Ok(())
    }

    /// Completes the run in flight, if there is one.
    #[inline]
    pub fn finish(&mut self) -> Result<()> {
        if self.started.is_some() {
            self.plan.finish()?;
            let Started { fields, how, prefixes } =
                self.started.take().expect("it was just tested");
            // SAFETY: the start has checked the fields, and its caller keeps them until now.
            unsafe { self.complete(&fields, how, prefixes) };
        }
        Ok(())
    }

    /// Turns gridloom's results into gslib's.
    ///
    /// # Safety
    /// The fields are those of a run that has just succeeded.
    #[inline]
    unsafe fn complete(&self, fields: &[Memory], how: How, prefixes: Option<Prefixes>) {
        // SAFETY: the fields are writable, and aligned for their type unless they went through `prefixes`.
        unsafe {
            match (how.operator, how.dtype) {
                (None, _) => prefixes.iter().for_each(|prefixes| prefixes.write(fields, how.dtype)),
                _ if how.is_transposed => {}
                // gridloom's identities are infinite, and gslib's are the largest finite numbers.
                (Some(Operator::Min), Dtype::Float64) => self.fill_unread(fields, how, f64::MAX),
                (Some(Operator::Max), Dtype::Float64) => self.fill_unread(fields, how, f64::MIN),
                (Some(Operator::Min), Dtype::Float32) => self.fill_unread(fields, how, f32::MAX),
                (Some(Operator::Max), Dtype::Float32) => self.fill_unread(fields, how, f32::MIN),
                _ => {}
            }
        }
    }

    /// # Safety
    /// The fields are writable and aligned, and have `how.components` values of `T` for each entry.
    unsafe fn fill_unread<T: Copy>(&self, fields: &[Memory], how: How, value: T) {
        for field in fields {
            let first = std::ptr::with_exposed_provenance_mut::<T>(field.address);
            for entry in &self.unread {
                for index in entry * how.components..(entry + 1) * how.components {
                    // SAFETY: the field has this value.
                    unsafe { first.add(index).write(value) };
                }
            }
        }
    }
}
