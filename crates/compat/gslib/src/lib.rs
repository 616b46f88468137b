//! gslib's gather-scatter interface, served by gridloom. `docs/gslib.md` is its manual.
//!
//! gslib's names and integers depend on how it was configured, so `install.sh` compiles `names.c` for the
//! user's choice. Its functions call `exports`, which read a `call`'s `ranks` and other `arguments`, and
//! find a `handle` in `handles`. A handle is an untyped plan, with the few things that gslib does otherwise:
//! its choice among the `holders` of an id, and its operator on binary `prefixes`.

mod arguments;
mod call;
mod exports;
mod handle;
mod handles;
mod holders;
mod prefixes;
mod ranks;
