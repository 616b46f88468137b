//! Collective calls succeed on all ranks or fail on all, with one message.

use std::fmt::Debug;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use gridloom::{Communicator, Error, ErrorKind, Fft, FftBuilder, Method, Norm, Options, Result};

/// Every rank must have the same error, and it must say `expected`.
#[track_caller]
pub fn assert_fails(comm: &Communicator, result: Result<impl Debug>, expected: &str) -> ErrorKind {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(expected), "{error:?} lacks {expected:?}");
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(error.to_string());
    assert_eq!(comm.all_gather(hash).unwrap(), vec![hash; comm.size()], "{error:?}");
    error.kind()
}

pub fn collectives_deliver_in_rank_order(comm: &Communicator) {
    let value = |rank: usize| [rank as u16, 7, 1000 - rank as u16];
    let expected: Vec<_> = (0..comm.size()).map(value).collect();
    assert_eq!(comm.all_gather(value(comm.rank())).unwrap(), expected);
    for culprit in 0..comm.size() {
        let own = Error::new(ErrorKind::File, "no mesh");
        let result = comm.agree(if comm.rank() == culprit { Err(own) } else { Ok(()) });
        assert_eq!(assert_fails(comm, result, "no mesh"), ErrorKind::File);
    }
}

pub fn one_differing_rank_gives_one_error_on_all(comm: &Communicator) {
    type Change = fn(FftBuilder<f64>) -> FftBuilder<f64>;
    let changes: [(Change, &str); 9] = [
        (|_| Fft::builder(&[8, 9]), "shape is [8, "),
        (|_| Fft::builder(&[]), "shape is "),
        (|b| b.options(Options::new().method(Method::P2p)), "method is "),
        (|b| b.options(Options::new().max_message_bytes(64)), "max_message_bytes is "),
        (|b| b.options(Options::new().threads(0)), "threads must be at least 1"),
        (|b| b.norm(Norm::Ortho), "norm is "),
        (|b| b.grid(&[99]), "grid is "),
        (|b| b.whole_axes(&[1]), "whole_axes is "),
        (|b| b.output_like_input(), "output_like_input is "),
    ];
    for culprit in [0, comm.size() - 1].into_iter().filter(|_| comm.size() > 1) {
        let usual = || Fft::<f64>::builder(&[8, 8]);
        for (change, expected) in changes {
            let builder = if comm.rank() == culprit { change(usual()) } else { usual() };
            let kind = assert_fails(comm, builder.comm(comm).build(), expected);
            assert_eq!(kind, ErrorKind::InvalidArgument);
        }
        let result = match comm.rank() == culprit {
            true => Fft::<f32>::builder(&[8, 8]).comm(comm).build().map(drop),
            false => usual().comm(comm).build().map(drop),
        };
        assert_fails(comm, result, "dtype is float");
    }
}

pub fn bad_arguments_are_named(comm: &Communicator) {
    let plan = |shape: &[usize]| Fft::<f64>::builder(shape).comm(comm);
    let ranks = comm.size();
    let cases = [
        (plan(&[]), "1 to 8 axes, not 0"),
        (plan(&[2; 9]), "1 to 8 axes, not 9"),
        (plan(&[4, 0]), "at least one point"),
        (plan(&[1 << 32, 1 << 32]), "too many elements"),
        (plan(&[1 << 50]), "cannot allocate"),
        (plan(&[1 << 17; 3]), "cannot allocate"),
        (plan(&[4, 4]).grid(&[ranks, 2]), &format!("needs {} ranks", 2 * ranks)),
        (plan(&[4, 4]).grid(&[ranks, 0]), "needs 0 ranks"),
        (plan(&[4, 4]).grid(&[ranks, 1, 1]), "has 3 axes, but the array has 2"),
        (plan(&[4, 4]).order(&[0, 0]), "each of the 2 axes once"),
        (plan(&[4, 4]).whole_axes(&[2]), "names an axis"),
        (plan(&[4, 4]).options(Options::new().max_message_bytes(1 << 31)), "the limit is"),
    ];
    for (builder, expected) in cases {
        assert_fails(comm, builder.build(), expected);
    }
    if ranks > 1 {
        let torn = plan(&[4, 4]).grid(&[ranks]).output_like_input().whole_axes(&[0]);
        assert_fails(comm, torn.build(), "cannot both");
    }
}
