//! `gridloom config`: prints the flags with which a program in C, C++ or Fortran uses gridloom. They come
//! from the installed pkg-config files, so that they are written in one place.

use std::ffi::OsString;
use std::fs;
use std::io::{Write, stdout};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::arguments::{ConfigArguments, Part};

/// Prints the answer. The prefix is the folder that holds the command's `home`.
pub fn run(arguments: &ConfigArguments, home: &Path) -> Result<()> {
    let prefix = home.parent().unwrap_or(home);
    let library = Package::read(prefix, "gridloom")?;
    let mut line = if arguments.prefix {
        prefix.as_os_str().to_owned().into_vec()
    } else {
        flags(arguments, library)?.join(" ").into_bytes()
    };
    line.push(b'\n');
    Ok(stdout().write_all(&line)?)
}

fn flags(arguments: &ConfigArguments, library: Package) -> Result<Vec<String>> {
    let prefix = library.prefix.clone();
    // A run path is a list with colons, in an argument that the compiler splits at commas.
    ensure!(
        prefix.to_str().is_some_and(|text| !text.contains([':', ','])),
        "the linker's flags cannot name {prefix:?}; install gridloom in a path without colons and commas"
    );
    let mut packages = vec![library];
    if arguments.part != Part::C {
        let part = arguments.part.to_possible_value().expect("no part is hidden");
        let script = prefix.join("share/gridloom/scripts/cached-part");
        let is_source = arguments.part != Part::Fftw && script.exists();
        let place = if is_source { compiled(&script, part.get_name())? } else { prefix };
        let package = Package::read(&place, &format!("gridloom-{}", part.get_name()))?;
        packages.retain(|_| package.field("Requires:").any(|name| name == "gridloom"));
        packages.insert(0, package);
    }
    let fields = [("Cflags:", arguments.cflags), ("Libs:", arguments.libs)];
    let wants_both = !arguments.cflags && !arguments.libs;
    let mut flags = Vec::new();
    for (field, _) in fields.into_iter().filter(|&(_, is_asked)| is_asked || wants_both) {
        for package in &packages {
            let prefix = escaped(&package.prefix)?;
            flags.extend(package.field(field).map(|flag| flag.replace("${prefix}", &prefix)));
        }
    }
    Ok(flags)
}

/// Has the user's compilers make a part that the wheel holds as source, and returns the part's prefix.
fn compiled(script: &Path, part: &str) -> Result<PathBuf> {
    let mut bash = Command::new("bash");
    let output =
        bash.arg(script).arg(part).stderr(Stdio::inherit()).output().context("cannot run bash")?;
    ensure!(output.status.success(), "cannot compile the part {part}; the cause is above");
    Ok(OsString::from_vec(output.stdout).into())
}

/// The path as one word for the shell, with backslashes as pkg-config writes them.
fn escaped(path: &Path) -> Result<String> {
    let mut word = String::new();
    for character in path.to_str().with_context(|| format!("{path:?} is not UTF-8"))?.chars() {
        if " \t\"'`\\$&|;<>()*?[]{}#!".contains(character) {
            word.push('\\');
        }
        word.push(character);
    }
    Ok(word)
}

/// One of gridloom's own pkg-config files, whose only variable is `prefix`.
struct Package {
    prefix: PathBuf,
    text: String,
}

impl Package {
    fn read(prefix: &Path, name: &str) -> Result<Package> {
        let file = prefix.join(format!("lib/pkgconfig/{name}.pc"));
        let text = fs::read_to_string(&file).with_context(|| {
            format!("cannot read {file:?}; install it with `scripts/install-c {}`, or use the command of the Python package", prefix.display())
        })?;
        Ok(Package { prefix: prefix.into(), text })
    }

    /// The words of the line that begins with `name`.
    fn field(&self, name: &str) -> impl Iterator<Item = &str> {
        self.text
            .lines()
            .filter_map(move |line| line.strip_prefix(name))
            .flat_map(str::split_whitespace)
    }
}
