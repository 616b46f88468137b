//! Mutated text for each parser. Each gives a right result or an error, and none panics.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::{env, fs};

use fastrand::Rng;
use gridloom::untyped::{Arguments, Plan, Subject, Value};
use gridloom::{Communicator, Dtype, Effort, ErrorKind, Fft, Layout, Options, npy};
use gridloom_check::known_answer;

use crate::effort;
use crate::tuning::tuned_transpose;

/// Apart from blanks and line breaks, which are added below.
const SPLINTERS: &str = r#"0 1 -1 + . , : e x 4096 2147483648 4294967296 9223372036854775807
    18446744073709551615 18446744073709551616 1e400 1e19 1e-400 nan inf null true [ ] { } ( ) " ' \
    é ２ auto none shared nccl plain dct1 rate"#;

/// Each with a right value. A variable is an option's name in capitals.
const COMMON: [(&str, &str); 14] = [
    ("method", "p2p"),
    ("schedule", "fused"),
    ("permutation", "packing"),
    ("effort", "measure"),
    ("engine", "rustfft"),
    ("threads", "2"),
    ("max_message_bytes", "1000"),
    ("ranks_per_node", "1"),
    ("cuda_aware_mpi", "0"),
    ("persistent_requests", "1"),
    ("time_stages", "1"),
    ("allowed_methods", "shared,rma"),
    ("allowed_engines", "rustfft"),
    ("tuning_seconds", "0.5"),
];

fn mutated(random: &mut Rng, text: &[u8]) -> Vec<u8> {
    let splinters: Vec<_> = SPLINTERS.split_whitespace().chain([" ", "\r\n", "\u{feff}"]).collect();
    let mut text = text.to_vec();
    for _ in 0..random.usize(1..=2) {
        let start = random.usize(..=text.len());
        let is_word = |byte: &&u8| byte.is_ascii_alphanumeric();
        let word = text[start..].iter().take_while(is_word).count();
        let some = random.usize(..=(text.len() - start).min(12));
        let range = start..start + random.choice([0, word, word, some]).unwrap();
        let replacement = match random.u8(..6) {
            0 => Vec::new(),
            1 => vec![random.u8(1..)],
            2 => text[range.clone()].repeat(2),
            _ => random.choice(&splinters).unwrap().as_bytes().to_vec(),
        };
        text.splice(range, replacement);
    }
    text
}

/// Both must be common, or the mutations test little.
#[track_caller]
fn assert_mixed(accepted: impl Iterator<Item = bool>) {
    let accepted: Vec<_> = accepted.collect();
    let share = accepted.iter().filter(|&&it| it).count() as f64 / accepted.len() as f64;
    assert!((0.03..0.97).contains(&share), "{share} were accepted");
}

pub fn options_by_name() {
    let (random, comm) = (&mut Rng::with_seed(1), Communicator::solo());
    let (shape, element) = (&[4, 6, 5][..], Dtype::Float64.into());
    let layout = &Layout::new(shape, &[0; 3], shape).unwrap().with_ghosts(&[(2, 2); 3]).unwrap();
    let of_fft = [
        ("kinds", "dct2,none,fft"),
        ("norm", "ortho"),
        ("batch", "3"),
        ("compression", "accuracy:1e-8"),
        ("padded", "6,6,8"),
        ("grid", "1,1"),
        ("order", "2,0,1"),
        ("whole_axes", "0,-1"),
        ("pad_rows", "1"),
        ("output", "input"),
    ];
    let of_transpose = [("fields", "2"), ("in_place", "1"), ("compression", "rate:16")];
    let of_halo = [("periodic", "1,0,1"), ("corners", "0"), ("widths", "1,1,0,2,2,1")];
    assert_mixed((0..3000 * effort()).map(|_| {
        let (subject, own): (_, &[_]) = match random.u8(..4) {
            0 => (Subject::Transpose { shape, from: 2, to: 0, element }, &of_transpose),
            1 => (Subject::Halo { layout, element }, &of_halo),
            _ => (Subject::Fft { shape, element }, &of_fft),
        };
        let mut arguments =
            if random.bool() { Arguments::default() } else { Arguments::for_fortran() };
        let list = if random.bool() { own } else { &COMMON };
        let (name, right) = *random.choice(list).unwrap();
        let text = OsString::from_vec(mutated(random, right.as_bytes()));
        arguments.set(name, Value::Text(text.clone()));
        let Err(error) = Plan::new(&comm, Ok((subject, arguments))) else { return true };
        let is_apt = matches!(error.kind(), ErrorKind::InvalidArgument | ErrorKind::Resources);
        assert!(is_apt, "{name}={text:?}: {error}");
        false
    }));
}

/// In a process of its own.
pub fn variables() {
    let random = &mut Rng::with_seed(2);
    let others = [
        ("simd", "portable"),
        ("watchdog_seconds", "100.5"),
        ("device", "cpu"),
        ("cache_bytes", "33554432"),
    ];
    assert_mixed((0..1000 * effort()).map(|_| {
        let (name, right) = random.choice([&COMMON[..], &others].concat()).unwrap();
        let variable = format!("GRIDLOOM_{}", name.to_uppercase());
        let text = OsString::from_vec(mutated(random, right.as_bytes()));
        // SAFETY: no other thread is running.
        unsafe { env::set_var(&variable, &text) };
        let outcomes = Communicator::threads(2, |comm| {
            let mut fft = Fft::<f64>::builder(&[4, 6]).comm(comm).build()?;
            known_answer::verify(&mut fft, comm).map(drop)
        });
        // SAFETY: this child runs nothing else, and the thread ranks have ended.
        unsafe { env::remove_var(&variable) };
        let Err(error) = outcomes.unwrap().remove(0) else { return true };
        let is_apt = |cause| error.to_string().contains(cause);
        assert!([&variable, "needs device cuda", "watchdog:"].into_iter().any(is_apt), "{error}");
        false
    }));
}

/// The plan is made and is right whatever the file holds, and the file stays as it is.
pub fn tuning_files() {
    let (random, folder) = (&mut Rng::with_seed(3), tempfile::tempdir().unwrap());
    let path = folder.path().join("tuning.json");
    let is_loaded = |effort| {
        let options = Options::new().tuning_file(&path).effort(effort).threads(1);
        let report = |comm: &Communicator| tuned_transpose(comm, options.clone()).report();
        Communicator::threads(2, report).unwrap()[0].was_loaded
    };
    is_loaded(Effort::Patient);
    let right = fs::read(&path).unwrap();
    assert_mixed((0..1000 * effort()).map(|_| {
        let text = mutated(random, &right);
        fs::write(&path, &text).unwrap();
        let was_loaded = is_loaded(Effort::Estimate);
        assert_eq!(fs::read(&path).unwrap(), text);
        was_loaded
    }));
}

pub fn npy_headers() {
    let (random, folder) = (&mut Rng::with_seed(4), tempfile::tempdir().unwrap());
    let (path, comm) = (folder.path().join("array.npy"), Communicator::solo());
    let header = b"{'descr': '<f8', 'fortran_order': False, 'shape': (3, 2), }\n";
    assert_mixed((0..3000 * effort()).map(|_| {
        let header = mutated(random, header);
        let length = (header.len() as u16).to_le_bytes();
        fs::write(&path, [b"\x93NUMPY\x01\x00", &length[..], &header, &[0; 48]].concat()).unwrap();
        let reader = npy::Reader::open(&path, &comm);
        let reader = reader.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::File));
        let Ok(reader) = reader else { return false };
        let points: usize = reader.shape().iter().product();
        assert!(points * reader.dtype().size() <= 48, "{}", header.escape_ascii());
        true
    }));
}
