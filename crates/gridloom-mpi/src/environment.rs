//! Reading the environment variables of launchers and MPI libraries.

use std::env;

/// A variable's value without the blanks around it. A blank variable counts as unset.
pub(crate) fn text(variable: &str) -> Option<String> {
    Some(env::var_os(variable)?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
}

pub(crate) fn number(variable: &str) -> Option<usize> {
    text(variable)?.parse().ok()
}

pub(crate) fn is_set(variable: &str) -> bool {
    text(variable).is_some()
}
