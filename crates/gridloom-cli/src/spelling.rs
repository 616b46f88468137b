//! Makes the values of flags insensitive to case and blanks, unless they are paths.

use std::ffi::OsString;

use clap::{Command, value_parser};

/// The command line with the values of flags in lower case, and no blanks around their items.
pub fn normalized(command: &Command, words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let is_normalized =
        |flag: &str| flag.strip_prefix("--").is_some_and(|name| takes_a_word(command, name));
    let (mut is_value, mut flags_have_ended) = (false, false);
    let normalize = |word: OsString| {
        let was_value = std::mem::take(&mut is_value);
        flags_have_ended |= word == "--";
        let Some(text) = word.to_str().filter(|_| !flags_have_ended) else { return word };
        match text.split_once('=') {
            Some((flag, value)) if is_normalized(flag) => {
                format!("{flag}={}", lowered_and_trimmed(value)).into()
            }
            _ if was_value && !text.starts_with("--") => lowered_and_trimmed(text).into(),
            _ => {
                is_value = is_normalized(text);
                word
            }
        }
    };
    words.into_iter().map(normalize).collect()
}

/// Whether some subcommand has a flag of this name whose value is no path.
fn takes_a_word(command: &Command, name: &str) -> bool {
    let path = value_parser!(std::path::PathBuf).type_id();
    let mut flags = command.get_arguments().filter(|flag| flag.get_long() == Some(name));
    flags.any(|flag| flag.get_action().takes_values() && flag.get_value_parser().type_id() != path)
        || command.get_subcommands().any(|subcommand| takes_a_word(subcommand, name))
}

fn lowered_and_trimmed(value: &str) -> String {
    value.split(',').map(str::trim).collect::<Vec<_>>().join(",").to_lowercase()
}
