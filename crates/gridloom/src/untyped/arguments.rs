//! A plan's options by name. They are checked only when the plan is made, so that all ranks get the
//! error.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::num::ParseIntError;
use std::str::FromStr;
use std::time::Duration;

use crate::error::require;
use crate::options::Switch;
use crate::{CudaStream, ErrorKind, Layout, Options, Result, Workspace};

/// The value of an option in [`Arguments`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Value {
    /// A name, a number or a path. Lists are joined by commas, and switches are 0 or 1.
    Text(OsString),
    /// A layout, for an FFT's `input` or `output`.
    Layout(Box<Layout>),
    /// A workspace, for the option `workspace`.
    Workspace(Workspace),
    /// A CUDA stream, for the option `stream`, which takes nothing else.
    Stream(CudaStream),
}

impl Value {
    /// Writes a value as text, as in `Value::text(Norm::Ortho)`.
    pub fn text(value: impl Display) -> Value {
        Value::Text(value.to_string().into())
    }

    /// Writes a list as text, as in `Value::list([2, 2])`.
    pub fn list(items: impl IntoIterator<Item: Display>) -> Value {
        Value::text(items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(","))
    }
}

/// The options of an untyped [`Plan`](super::Plan), by name.
///
/// The names are those of the methods of [`Options`] and of the typed plan's builder, except that
/// `tuning_seconds` stands for `tuning_time`. An unknown name or a wrong value is an error when the
/// plan is made.
#[derive(Debug, Clone, Default)]
pub struct Arguments {
    values: BTreeMap<String, Value>,
    /// Options that were given with their types. A value by name overrides them.
    typed: Options,
    /// Fortran lists the axes backwards, and numbers them from 1.
    is_fortran: bool,
    /// The names that the plan has asked for, to list when a name is unknown.
    known: Vec<&'static str>,
}

impl From<Options> for Arguments {
    fn from(typed: Options) -> Arguments {
        Arguments { typed, ..Arguments::default() }
    }
}

fn parse<T: FromStr<Err: Display + 'static>>(name: &str, text: &str) -> Result<T> {
    text.trim().parse().map_err(|error: T::Err| {
        let cause = match (&error as &dyn Any).is::<ParseIntError>() {
            true => "it takes whole numbers within its range".into(),
            false => error.to_string(),
        };
        ErrorKind::InvalidArgument.error(format!("{name} cannot be {text:?}: {cause}"))
    })
}

impl Arguments {
    /// Makes empty arguments whose lists have the fastest axis first, with axes numbered from 1.
    pub fn for_fortran() -> Arguments {
        Arguments { is_fortran: true, ..Arguments::default() }
    }

    /// Sets an option, and replaces any earlier value of that name.
    pub fn set(&mut self, name: &str, value: Value) {
        self.values.insert(name.into(), value);
    }

    /// Removes an option, and notes that the plan knows its name.
    pub(super) fn take(&mut self, name: &'static str) -> Option<Value> {
        self.known.push(name);
        self.values.remove(name)
    }

    fn text(&mut self, name: &'static str) -> Result<Option<OsString>> {
        match self.take(name) {
            Some(Value::Text(text)) => Ok(Some(text)),
            None => Ok(None),
            Some(_) => Err(wrong_kind(name, "text or numbers")),
        }
    }

    /// Removes an option that has a single value, and parses it.
    pub(super) fn one<T: FromStr<Err: Display + 'static>>(
        &mut self,
        name: &'static str,
    ) -> Result<Option<T>> {
        self.text(name)?.map(|text| parse(name, &text.to_string_lossy())).transpose()
    }

    pub(super) fn switch(&mut self, name: &'static str) -> Result<Option<bool>> {
        Ok(self.one(name)?.map(|Switch(is_on)| is_on))
    }

    /// Removes a list, and keeps its order.
    pub(super) fn list<T: FromStr<Err: Display + 'static>>(
        &mut self,
        name: &'static str,
    ) -> Result<Option<Vec<T>>> {
        let items = |text: OsString| {
            text.to_string_lossy().split_terminator(',').map(|item| parse(name, item)).collect()
        };
        self.text(name)?.map(items).transpose()
    }

    /// Removes a list with an entry for each axis, and returns it with the slowest axis first.
    pub(super) fn by_axis<T: FromStr<Err: Display + 'static>>(
        &mut self,
        name: &'static str,
    ) -> Result<Option<Vec<T>>> {
        let mut list = self.list(name)?;
        list.iter_mut().filter(|_| self.is_fortran).for_each(|list| list.reverse());
        Ok(list)
    }

    /// Removes a list with a low and a high number for each axis.
    pub(super) fn pairs(&mut self, name: &'static str) -> Result<Option<Vec<(usize, usize)>>> {
        let (low, high) = if self.is_fortran { (1, 0) } else { (0, 1) };
        let pairs = |list: Vec<usize>| {
            require!(list.len().is_multiple_of(2), "{name} needs two numbers for each axis");
            Ok(list.chunks(2).map(|pair| (pair[low], pair[high])).collect())
        };
        self.by_axis(name)?.map(pairs).transpose()
    }

    /// Removes a list that names axes of an array that has `axes`. Except in Fortran, -1 is the
    /// last.
    pub(super) fn axes(&mut self, name: &'static str, axes: usize) -> Result<Option<Vec<usize>>> {
        let is_fortran = self.is_fortran;
        let number = |given: isize| {
            let axis = match given {
                _ if is_fortran => (axes as isize).saturating_sub(given),
                ..0 => given + axes as isize,
                _ => given,
            };
            require!(
                (0..axes as isize).contains(&axis),
                "{name} names axis {given}, but there are {axes} axes"
            );
            Ok(axis as usize)
        };
        self.by_axis(name)?.map(|list| list.into_iter().map(number).collect()).transpose()
    }

    pub(super) fn workspace(&mut self) -> Result<Option<Workspace>> {
        match self.take("workspace") {
            Some(Value::Workspace(workspace)) => Ok(Some(workspace)),
            None => Ok(None),
            Some(_) => Err(wrong_kind("workspace", "a workspace")),
        }
    }

    /// Removes the options that every plan takes.
    pub(super) fn options(&mut self) -> Result<Options> {
        let mut options = std::mem::take(&mut self.typed);
        macro_rules! read {
            ($getter:ident, $($name:ident),*) => {$(
                if let Some(value) = self.$getter(stringify!($name))? {
                    options = options.$name(value);
                }
            )*};
        }
        read!(one, device, method, schedule, permutation, effort, engine);
        read!(one, threads, max_message_bytes, ranks_per_node);
        read!(switch, cuda_aware_mpi, persistent_requests, time_stages);
        read!(text, tuning_file);
        if let Some(methods) = self.list("allowed_methods")? {
            options = options.allowed_methods(&methods);
        }
        if let Some(engines) = self.list("allowed_engines")? {
            options = options.allowed_engines(&engines);
        }
        match self.take("stream") {
            Some(Value::Stream(stream)) => options = options.stream(stream),
            Some(_) => return Err(wrong_kind("stream", "a CUDA stream")),
            None => {}
        }
        if let Some(seconds) = self.one("tuning_seconds")? {
            let limit = Duration::try_from_secs_f64(seconds);
            require!(limit.is_ok(), "tuning_seconds cannot be {seconds}");
            options = options.tuning_time(limit.unwrap_or_default());
        }
        Ok(options)
    }

    /// Refuses any option that `plan` has not asked for.
    pub(super) fn finish(mut self, plan: &str) -> Result<()> {
        self.known.sort_unstable();
        let unknown =
            |name| format!("{plan} has no option {name:?}; it takes {}", self.known.join(", "));
        self.values
            .keys()
            .next()
            .map_or(Ok(()), |name| Err(ErrorKind::InvalidArgument.error(unknown(name))))
    }
}

/// The error for an option that has another kind of [`Value`] than `wanted`.
pub(super) fn wrong_kind(name: &str, wanted: &str) -> crate::Error {
    ErrorKind::InvalidArgument.error(format!("{name} must be {wanted}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_stand_for_a_stream() {
        let mut arguments = Arguments::default();
        arguments.set("stream", Value::text(0x7000));
        assert_eq!(arguments.options().unwrap_err().to_string(), "stream must be a CUDA stream");
        arguments.set("stream", Value::Stream(CudaStream::default()));
        arguments.options().unwrap();
    }
}
