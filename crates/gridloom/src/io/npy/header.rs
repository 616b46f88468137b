//! The header of a `.npy` file, checked against what the file really holds.

use std::fs::File;
use std::io::{self, Read};
use std::panic::catch_unwind;

use npyz::{NpyHeader, Order, WriteOptions, WriterBuilder};

use super::descr::{Descr, unsupported};
use crate::layout::{Dims, checked_shape};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const LONGEST_HEADER: usize = 10_000;
/// The magic string, the version and the length of the header's text.
const LONGEST_PREAMBLE: usize = 12;
/// Enough for records three deep. The parser's time doubles with each bracket inside another.
const DEEPEST_BRACKET: usize = 8;
const TOO_MANY: &str = "its shape has too many elements to index";

#[derive(Debug, Clone)]
pub(super) struct Header {
    pub descr: Descr,
    pub shape: Dims,
    /// The axes from slowest to fastest in the file.
    pub order: Dims,
    pub data_start: u64,
    pub data_end: u64,
}

impl Header {
    /// The error says what is wrong with the file.
    pub fn read(file: &File) -> io::Result<Header> {
        let mut start = Vec::new();
        file.take((LONGEST_PREAMBLE + LONGEST_HEADER) as u64).read_to_end(&mut start)?;
        let header = Header::parse(&start).map_err(io::Error::other)?;
        let Header { descr, shape, data_start, data_end, .. } = &header;
        let held = file.metadata()?.len().saturating_sub(*data_start);
        let needed = data_end - data_start;
        if held < needed {
            return Err(io::Error::other(format!(
                "the file is truncated: shape {shape:?} of {descr} needs {needed} bytes of data, \
                 but it holds {held}"
            )));
        }
        Ok(header)
    }

    /// The header of an array in C order, and its bytes. It is an error if it could not be read.
    pub fn for_writing(descr: &Descr, shape: &[usize]) -> io::Result<(Header, Vec<u8>)> {
        let mut bytes = Vec::new();
        WriteOptions::new_header_only()
            .dtype(descr.stored.clone())
            .shape(&shape.iter().map(|&n| n as u64).collect::<Vec<_>>())
            .writer(&mut bytes)
            .write_header_only()?;
        Ok((Header::parse(&bytes).map_err(io::Error::other)?, bytes))
    }

    /// The header at the start of a file.
    fn parse(start: &[u8]) -> Result<Header, String> {
        let (text, data_start) = text_of(start)?;
        let parsed = parse_dictionary(&in_python_3(&text)?)?;
        let descr = Descr::new(parsed.dtype())?;
        let shape: Vec<usize> = parsed.shape().iter().map(|&n| n as usize).collect();
        let shape = checked_shape(&shape).map_err(|error| error.to_string())?;
        let mut order: Dims = (0..shape.len()).collect();
        if parsed.order() == Order::Fortran {
            order.reverse();
        }
        let data_bytes = shape.iter().product::<usize>().checked_mul(descr.bytes);
        let data_end = data_bytes.and_then(|n| n.checked_add(data_start)).ok_or(TOO_MANY)?;
        Ok(Header { descr, shape, order, data_start: data_start as u64, data_end: data_end as u64 })
    }
}

/// The header's text, and where it ends in the file.
fn text_of(start: &[u8]) -> Result<(String, usize), String> {
    const TRUNCATED: &str = "the file is truncated inside its header";
    if start.is_empty() {
        return Err("the file is empty".into());
    } else if start.starts_with(b"PK") {
        return Err("it is a zip or .npz archive, not a .npy file; save one array with \
                    numpy.save"
            .into());
    }
    let (version, first, len) = match *start.strip_prefix(MAGIC).ok_or("it is not a .npy file")? {
        [1, 0, a, b, ..] => (1, 10, usize::from(u16::from_le_bytes([a, b]))),
        [major @ (2 | 3), 0, a, b, c, d, ..] => {
            (major, LONGEST_PREAMBLE, u32::from_le_bytes([a, b, c, d]) as usize)
        }
        [] | [_] | [1..=3, 0, ..] => return Err(TRUNCATED.into()),
        [major, minor, ..] => {
            return Err(format!("it has the unsupported version {major}.{minor}"));
        }
    };
    if len > LONGEST_HEADER {
        return Err(format!("its header is longer than {LONGEST_HEADER} bytes"));
    }
    let bytes = start.get(first..first + len).ok_or(TRUNCATED)?;
    let text = match version {
        3 => {
            String::from_utf8(bytes.into()).map_err(|_| "its header is damaged: it is no UTF-8")?
        }
        // Latin-1.
        _ => bytes.iter().copied().map(char::from).collect(),
    };
    Ok((text, first + len))
}

/// The text on one line and without Python 2's marks, as in `(4L,)` and `u'name'`. It is an error
/// if it nests too deeply for the parser.
fn in_python_3(text: &str) -> Result<String, String> {
    let (mut plain, mut depth, mut quote) = (String::new(), 0usize, None);
    let mut letters = text.trim().chars().peekable();
    while let Some(mut letter) = letters.next() {
        match (quote, letter) {
            (Some(_), '\\') => {
                plain.push(letter);
                letter = letters.next().unwrap_or(' ');
            }
            (Some(opening), _) => quote = quote.filter(|_| letter != opening),
            (None, '\'' | '"') => quote = Some(letter),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            (None, 'L') if plain.ends_with(|last: char| last.is_ascii_digit()) => letter = ' ',
            (None, 'u') if matches!(letters.peek(), Some('\'' | '"')) => letter = ' ',
            (None, '\r' | '\n') => letter = ' ',
            _ => {}
        }
        if depth > DEEPEST_BRACKET {
            return Err("its header nests too deeply".into());
        }
        plain.push(letter);
    }
    Ok(plain)
}

fn parse_dictionary(text: &str) -> Result<NpyHeader, String> {
    // Version 3 is the one whose text is UTF-8.
    let header = [MAGIC, &[3, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
    // In a debug build npyz panics if the product of the shape overflows.
    let parsed = catch_unwind(|| NpyHeader::from_reader(&header[..])).map_err(|_| TOO_MANY)?;
    parsed.map_err(|error| {
        // The parser's own message goes on to quote the header over several lines.
        let message = error.to_string();
        match message.split([':', '\n']).next().unwrap_or_default() {
            "invalid type string" => unsupported("of the file"),
            cause => format!("its header is damaged: {cause}"),
        }
    })
}
