//! The caller's arrays for one layout.

use crate::error::require;
use crate::layout::Index;
use crate::memory::Span;
use crate::{Layout, Result};

const MOST_FIELDS: usize = 1 << 20;

pub(crate) enum Fields<'a> {
    /// One after another.
    Stacked(Span),
    Separate(&'a mut dyn ExactSizeIterator<Item = Span>),
}

impl Fields<'_> {
    /// Checks that these are `count` arrays of `layout`, and puts them in `list`.
    pub fn list(
        self,
        name: &str,
        (layout, element_bytes, count): (&Layout, usize, usize),
        list: &mut Vec<Span>,
    ) -> Result<()> {
        list.clear();
        match self {
            Fields::Stacked(all) => {
                let (len, each) = (all.len() / element_bytes, layout.len());
                require!(
                    count == 1 || len == count * each,
                    "{name} has {len} elements, but the plan has {count} fields of {each}"
                );
                list.extend(all.split(count));
            }
            Fields::Separate(each) => {
                let given = each.len();
                require!(given == count, "{name} has {given} fields, but the plan has {count}");
                list.extend(each);
            }
        }
        let lengths = list.iter().map(|field| field.len() / element_bytes);
        match lengths.enumerate().find(|&(_, len)| len != layout.len()) {
            Some((_, len)) if count == 1 => layout.check_len(name, len),
            Some((index, len)) => {
                layout.check_len(&format!("field {:?} of {name}", Index(index)), len)
            }
            None => Ok(()),
        }
    }
}

/// The bytes of `fields` arrays of `len` elements. Staging is at most a few times that, and its
/// size must not overflow either.
pub(crate) fn checked_fields(fields: usize, element_bytes: usize, len: usize) -> Result<usize> {
    require!(element_bytes > 0, "an element must have at least one byte");
    require!(
        (1..=MOST_FIELDS).contains(&fields),
        "fields must be 1 to {MOST_FIELDS}, not {fields}"
    );
    let bytes = len.saturating_mul(element_bytes).saturating_mul(fields);
    require!(
        bytes < isize::MAX as usize / 8,
        "{fields} fields of {element_bytes} bytes a point are too many bytes to index"
    );
    Ok(bytes)
}
