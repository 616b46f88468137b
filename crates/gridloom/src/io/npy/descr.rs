//! The element type of a file, which its header calls `descr`.

use std::fmt;

use npyz::{DType, Endianness};

use crate::{Dtype, ErrorKind, Result};

/// Any dtype of NumPy whose elements are plain bytes: a number, a date, a string or a record.
#[derive(Debug, Clone)]
pub struct Descr {
    pub(super) stored: DType,
    pub(super) bytes: usize,
    /// The dtype, if it is a number that gridloom knows.
    pub(super) number: Option<Dtype>,
}

impl Descr {
    /// The error says why files of this dtype are not read.
    pub(super) fn new(stored: DType) -> std::result::Result<Descr, String> {
        let bytes = stored.num_bytes().filter(|&bytes| bytes > 0);
        let bytes = bytes.ok_or_else(|| unsupported(&stored.descr()))?;
        let matches = |dtype: &Dtype| {
            matches!(&stored, DType::Plain(it) if it.type_char().to_str().starts_with(dtype.code()))
                && dtype.size() == bytes
        };
        let number = Dtype::ALL.iter().copied().find(matches);
        Ok(Descr { stored, bytes, number })
    }

    /// A number in this machine's byte order.
    pub(super) fn of(dtype: Dtype) -> Descr {
        let byte_order = match dtype.size() {
            1 => Endianness::Irrelevant,
            _ => Endianness::of_machine(),
        };
        let text = format!("{}{}{}", byte_order.to_str(), dtype.code(), dtype.size());
        let stored = DType::Plain(text.parse().expect("a type string of NumPy"));
        Descr { stored, bytes: dtype.size(), number: Some(dtype) }
    }

    /// From the Python literal that a header would hold, such as `'<f8'` with its quotes.
    pub fn parse(literal: &str) -> Result<Descr> {
        let stored = DType::parse(literal).map_err(|_| unsupported(literal));
        stored.and_then(Descr::new).map_err(|cause| ErrorKind::InvalidArgument.error(cause))
    }

    /// The Python literal for the elements as they are read: numbers get this machine's byte order.
    pub fn literal_when_read(&self) -> String {
        self.number.map_or_else(|| self.stored.descr(), |dtype| Descr::of(dtype).stored.descr())
    }

    /// The bytes of one element.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The number, or else why only Python reads the file.
    pub(super) fn require_number(&self) -> std::result::Result<Dtype, String> {
        self.number.ok_or_else(|| match &self.stored {
            DType::Plain(_) => unsupported(&self.stored.descr()),
            _ => unsupported("with named fields"),
        })
    }

    /// Gives the numbers in `elements` this machine's byte order.
    pub(super) fn make_native(&self, elements: &mut [u8]) {
        let native = [Endianness::of_machine(), Endianness::Irrelevant];
        if let (Some(dtype), DType::Plain(plain)) = (self.number, &self.stored)
            && !native.contains(&plain.endianness())
        {
            elements.chunks_exact_mut(dtype.part_size()).for_each(<[u8]>::reverse);
        }
    }
}

impl fmt::Display for Descr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            Some(dtype) if self.stored == Descr::of(dtype).stored => dtype.fmt(f),
            _ => f.write_str(&self.stored.descr()),
        }
    }
}

pub(super) fn unsupported(dtype: &str) -> String {
    format!(
        "the dtype {dtype} is not supported; convert it to booleans, integers, float16 to float64, \
         complex64 or complex128"
    )
}
