//! Case and blanks in the values of flags, which mean nothing except in a path.

use std::ffi::OsString;

use clap::{Command, value_parser};

/// The command line with those values in lower case, and no blanks around their items.
pub fn normalized(command: &Command, words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let is_spelled = |flag: &str| flag.strip_prefix("--").is_some_and(|name| spells(command, name));
    let (mut is_value, mut flags_have_ended) = (false, false);
    let normalize = |word: OsString| {
        let was_value = std::mem::take(&mut is_value);
        flags_have_ended |= word == "--";
        let Some(text) = word.to_str().filter(|_| !flags_have_ended) else { return word };
        match text.split_once('=') {
            Some((flag, value)) if is_spelled(flag) => format!("{flag}={}", plain(value)).into(),
            _ if was_value && !text.starts_with("--") => plain(text).into(),
            _ => {
                is_value = is_spelled(text);
                word
            }
        }
    };
    words.into_iter().map(normalize).collect()
}

/// Whether some subcommand has a flag of this name whose value is no path.
fn spells(command: &Command, name: &str) -> bool {
    let path = value_parser!(std::path::PathBuf).type_id();
    let mut flags = command.get_arguments().filter(|flag| flag.get_long() == Some(name));
    flags.any(|flag| flag.get_action().takes_values() && flag.get_value_parser().type_id() != path)
        || command.get_subcommands().any(|subcommand| spells(subcommand, name))
}

fn plain(value: &str) -> String {
    value.split(',').map(str::trim).collect::<Vec<_>>().join(",").to_lowercase()
}
