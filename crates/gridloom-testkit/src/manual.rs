//! The code snippets of the README and the manual, which the tests of each language run.

use std::fs;
use std::path::PathBuf;

use crate::repository;

/// One fenced block of code.
pub struct Snippet {
    /// The page's name and the block's number among those of its language, as in `halos_1`.
    pub name: String,
    /// The lines between the fences.
    pub code: String,
}

/// Every snippet whose fence names `language`. The generated reference has none to run.
pub fn snippets(language: &str) -> Vec<Snippet> {
    let docs = fs::read_dir(repository().join("docs")).unwrap();
    let mut pages: Vec<PathBuf> = docs.map(|entry| entry.unwrap().path()).collect();
    pages.retain(|page| page.extension().is_some_and(|ending| ending == "md"));
    pages.push(repository().join("README.md"));
    pages.sort();

    let mut found = Vec::new();
    for page in pages {
        let (text, stem) = (fs::read_to_string(&page).unwrap(), page.file_stem().unwrap());
        for (number, rest) in text.split(&format!("```{language}\n")).enumerate().skip(1) {
            let (code, _) = rest.split_once("```").expect("a closing fence");
            found.push(Snippet { name: format!("{}_{number}", stem.display()), code: code.into() });
        }
    }
    assert!(!found.is_empty(), "the manual has no {language} snippet");
    found
}
