//! Checks `gridloom.h`, `dtfft.h` and the Fortran interfaces against the Rust source, type by type.
//!
//! The Rust declarations are written as C++, gfortran writes the Fortran ones as C, and a C++
//! compiler compares them with `static_assert`s. Nothing is linked or run.

mod rust;

use std::fs;
use std::path::Path;
use std::process::Command;

use gridloom_testkit::{Finished, Missing, Mpi, repository, run, test};
use rust::between;

type Outcome = Result<(), Missing>;

/// Each `repr(C)` struct with its counterparts. A struct follows those that it contains.
const STRUCTS: [(&str, &[&str]); 12] = [
    ("Array", &["gridloom_array"]),
    ("LayoutBox", &["gridloom_box", "fortran::c_box"]),
    ("PeerList<usize>", &["gridloom_list"]),
    ("PeerList<c_int>", &["fortran::c_list"]),
    ("Section", &["fortran::gridloom_array"]),
    ("Term", &["gridloom_term", "fortran::c_term"]),
    ("ForeignBlock", &["gridloom_block"]),
    ("FortranBlock", &["fortran::gridloom_block"]),
    ("CompressionConfig", &["dtfft_compression_config_t"]),
    ("Config", &["dtfft_config_t"]),
    ("MpiComm", &["gridloom_dtfft_comm_t"]),
    ("Pencil", &["dtfft_pencil_t"]),
];

/// The Fortran sources with interfaces to the library. A module follows those that it uses.
const FORTRAN: [&str; 8] =
    ["c", "arrays", "layouts", "options", "plans", "queries", "collectives", "solvers"];

fn main() {
    gridloom_testkit::main(vec![
        test("declarations_have_rusts_types", declarations_match),
        test("changed_types_are_noticed", changed_types_are_noticed),
    ])
}

fn declarations_match() -> Outcome {
    compare(&rust_source())?.success();
    Ok(())
}

fn changed_types_are_noticed() -> Outcome {
    let changes = [
        ("rank: Out<usize>", "rank: Out<c_int>", "C: gridloom_comm_rank"),
        ("    length: f64", "    length: usize", "Fortran: gridloom_fft_wavenumbers"),
        ("    form: c_int", "    form: usize", "Fortran: gridloom_run_for_fortran"),
        ("layout: Handle<Layout>", "layout: Handle<Plan>", "C: gridloom_layout_box"),
        ("    rate: f64", "    rate: i64", "C: dtfft_compression_config_t::rate"),
        ("MAX_AXES: usize = 8", "MAX_AXES: usize = 7", "C: gridloom_box::shape"),
    ];
    let source = changes.iter().fold(rust_source(), |text, (old, new, _)| text.replace(old, new));
    let Finished { stderr, .. } = compare(&source)?;
    for (old, new, assertion) in changes {
        assert!(stderr.contains(&format!("failed: {assertion}\n")), "{old} to {new}:\n{stderr}");
    }
    Ok(())
}

/// Returns all source that declares something for the library's callers, without comments.
fn rust_source() -> String {
    fn read(path: &Path) -> String {
        match fs::read_dir(path) {
            Ok(entries) => entries.map(|entry| read(&entry.unwrap().path())).collect(),
            Err(_) => fs::read_to_string(path).unwrap(),
        }
    }
    let folders = [
        "crates/gridloom-c/src",
        "crates/compat/dtfft/src",
        "crates/gridloom/src/untyped/block.rs",
    ];
    let source = folders.map(|folder| read(&repository().join(folder))).concat();
    source.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// Compiles the assertions that all declarations match this Rust source.
fn compare(source: &str) -> Result<Finished, Missing> {
    let folder = tempfile::tempdir().unwrap();
    let fortran = Fortran::read(folder.path())?;
    let mut lines = vec![format!("namespace fortran {{\n{}}}", fortran.declarations)];
    lines.push("namespace rust {".into());
    for name in ["MAX_AXES", "MAX_DIMENSIONS"] {
        let value = between(source, &format!("const {name}: usize = "), ";");
        lines.push(format!("constexpr size_t {name} = {value};"));
    }
    lines.extend(struct_assertions(source));

    let functions = rust::functions(source);
    let assertion = |language, declared: &str, function: &rust::Function| {
        let rust::Function { name, signature } = function;
        let condition = format!("matches<{language}, decltype({declared}), {signature}>()");
        format!("static_assert({condition}, \"{language}: {name}\");")
    };
    for function in functions.iter().filter(|function| !function.name.ends_with("_for_fortran")) {
        lines.push(assertion("C", &function.name, function));
    }
    for (name, interface) in &fortran.functions {
        let function = functions.iter().find(|function| function.name == *name);
        let function = function.unwrap_or_else(|| panic!("Rust does not export {name}"));
        lines.push(assertion("Fortran", &format!("fortran::{interface}"), function));
    }
    lines.push("}".into());

    let program = folder.path().join("abi.cpp");
    fs::write(&program, format!("#include \"types.hpp\"\n{}\n", lines.join("\n"))).unwrap();
    let mut compiler = Command::new(Mpi::OpenMpi.wrapper("mpicxx")?);
    compiler.args(["-std=c++17", "-DOMPI_SKIP_MPICXX", "-fsyntax-only"]).arg(program);
    for headers in ["gridloom-c/include", "gridloom-c/tests/abi", "compat/dtfft/include"] {
        compiler.arg("-I").arg(repository().join("crates").join(headers));
    }
    Ok(run(compiler.env("LC_ALL", "C")))
}

/// Defines each Rust struct, and compares its size and each field's name, offset and type.
fn struct_assertions(source: &str) -> Vec<String> {
    let structs = rust::structs(source);
    let place = |name: &str| STRUCTS.iter().position(|(rust, _)| rust.starts_with(name));
    let mut ordered: Vec<_> = structs.iter().collect();
    ordered.sort_by_key(|own| place(&own.name).unwrap_or_else(|| panic!("pair {}", own.name)));
    let mut lines: Vec<_> = ordered.iter().map(|own| own.definition.clone()).collect();
    for (rust, counterparts) in STRUCTS {
        let own = structs.iter().find(|own| rust.split('<').next() == Some(&own.name)).unwrap();
        let rust = &format!("rust::{}", rust.replace('<', "<rust::"));
        for declared in counterparts {
            let language = if declared.starts_with("fortran::") { "Fortran" } else { "C" };
            // A specialization must lie outside the namespace.
            lines.push(format!(
                "}} template <> constexpr bool are_paired<{declared}, {rust}> = true;"
            ));
            lines.push(format!(
                "namespace rust {{ static_assert(sizeof({declared}) == sizeof({rust}));"
            ));
            lines.extend(own.fields.iter().map(|field| {
                format!(
                    "static_assert(offsetof({declared}, {field}) == offsetof({rust}, {field}) && \
                     matches<{language}, decltype({declared}::{field}), decltype({rust}::{field})>(), \
                     \"{language}: {declared}::{field}\");"
                )
            }));
        }
    }
    lines
}

/// The Fortran module's view of the library.
struct Fortran {
    /// The `bind(c)` types and interfaces, as C.
    declarations: String,
    /// Each function that is bound, with the function whose declared interface it has.
    functions: Vec<(String, String)>,
}

impl Fortran {
    fn read(scratch: &Path) -> Result<Fortran, Missing> {
        Command::new("gfortran")
            .arg("--version")
            .output()
            .map_err(|_| Missing("gfortran".into()))?;
        let (mut declarations, mut source) = (String::new(), String::new());
        for name in FORTRAN {
            let path = repository().join(format!("crates/gridloom-c/fortran/{name}.f90"));
            source += &fs::read_to_string(&path).unwrap();
            let mut gfortran = Command::new("gfortran");
            gfortran.args(["-fsyntax-only", "-fc-prototypes"]).arg(path).current_dir(scratch);
            // The status is ignored, since gfortran cannot write `gridloom_read_descriptor` as C.
            // An interface that is missing for another reason fails its assertion.
            let Finished { stdout, .. } = run(&mut gfortran);
            // Later modules repeat the first one's types.
            let is_type =
                |line: &str| ["typedef", "    ", "} "].iter().any(|s| line.starts_with(s));
            let is_function =
                |line: &str| line.ends_with(");") && !line.contains("read_descriptor");
            let is_new = |line: &&str| is_function(line) || (name == FORTRAN[0] && is_type(line));
            declarations.extend(stdout.lines().filter(is_new).map(|line| format!("{line}\n")));
        }
        // gfortran writes no parameters for `procedure(interface), bind(c, name="...")`.
        let bound_name = |text| between(text, "name=\"", "\"").to_string();
        let read = |line| {
            let name = bound_name(line);
            if !line.trim_start().starts_with("procedure(") {
                return (name.clone(), name);
            }
            let heading = format!("function {}(", between(line, "(", ")"));
            (name, bound_name(source.split_once(&heading).unwrap().1))
        };
        let is_bound =
            |line: &&str| line.contains("name=\"gridloom_") && !line.contains("read_descriptor");
        let functions = source.lines().filter(is_bound).map(read).collect();
        Ok(Fortran { declarations, functions })
    }
}
