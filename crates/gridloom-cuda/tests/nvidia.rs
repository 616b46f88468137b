//! The bindings against NVIDIA's real headers and libraries, and the kernels against the real NVRTC.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use gridloom_cuda::kernels::{TileShape, all_units};
use gridloom_cuda::{Compiler, Fact, Interface, Limits, ModuleCache, Places, Unit};
use gridloom_testkit::{Missing, compiler_with_nvidia_headers, nvidia_folders, run, test};

/// The limits of every GPU since compute capability 3.0.
const LIMITS: Limits = Limits {
    blocks: i32::MAX as usize,
    threads_per_block: 1024,
    shared_bytes_per_block: 48 << 10,
    warp: 32,
};

fn main() {
    let mut tests = vec![
        test("a_failed_compile_returns_the_log", a_failed_compile_returns_the_log),
        test("many_fill_the_cache_at_once", many_fill_the_cache_at_once),
        test("candidates_fit_the_limits", candidates_fit_the_limits),
    ];
    for sm in [80, 90] {
        tests.push(test(format!("no_kernel_spills_on_sm_{sm}"), move || no_kernel_spills(sm)));
    }
    for interface in gridloom_cuda::interfaces() {
        tests.push(test(format!("{}_is_as_assumed", interface.headers[0]), || compare(interface)));
    }
    gridloom_testkit::main(tests)
}

fn compiler() -> Result<Compiler, Missing> {
    Ok(Compiler::newest(&Places { libraries: nvidia_folders("lib")?, kernel_cache: None }).unwrap())
}

fn no_kernel_spills(sm: u32) -> Result<(), Missing> {
    let compiler = compiler()?;
    for unit in all_units(&LIMITS) {
        let (compiled, log) = compiler.compile(&unit, sm).unwrap();
        assert!(compiled.cubin.starts_with(b"\x7fELF") && !log.contains("warning"), "{log}");
        let clean = log.matches(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads");
        assert_eq!(
            (clean.count(), log.matches("spill stores").count()),
            (unit.names.len(), unit.names.len()),
            "{log}"
        );
    }
    Ok(())
}

/// A unit with two instances of a kernel that has this body.
fn tiny(body: &str) -> Unit {
    let source = format!("template <class T> __global__ void tiny(T* x) {{\n{body}\n}}");
    Unit { file: "tiny.cu", source, names: vec!["tiny<int>".into(), "tiny<float>".into()] }
}

fn a_failed_compile_returns_the_log() -> Result<(), Missing> {
    let error = compiler()?.compile(&tiny("*x = missing;"), 90).unwrap_err().to_string();
    assert!(
        error.contains("for sm_90") && error.contains("tiny.cu(2)") && error.contains("missing"),
        "{error}"
    );
    Ok(())
}

fn many_fill_the_cache_at_once() -> Result<(), Missing> {
    let (mut compiler, folder, unit) = (compiler()?, tempfile::tempdir().unwrap(), tiny("*x = 1;"));
    let path = folder.path().join("new");
    let expected = compiler.compile(&unit, 90).unwrap().0;
    let get =
        |compiler: &Compiler, unit: &Unit, sm| ModuleCache(&path).get(compiler, unit, sm).unwrap();
    let all: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|_| scope.spawn(|| get(&compiler, &unit, 90))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(all.iter().all(|(compiled, _)| *compiled == expected));
    assert_eq!(all.iter().filter(|(_, was_compiled)| *was_compiled).count(), 1);

    let file = fs::read_dir(&path).unwrap().next().unwrap().unwrap().path();
    let bytes = fs::read(&file).unwrap();
    for damaged in [&bytes[..bytes.len() - 1], &[]] {
        fs::write(&file, damaged).unwrap();
        assert_eq!(get(&compiler, &unit, 90), (expected.clone(), true));
        assert!(!get(&compiler, &unit, 90).1);
    }
    assert_eq!(
        ModuleCache(&file).get(&compiler, &unit, 90).unwrap(),
        (expected, true),
        "not a folder"
    );
    assert!(get(&compiler, &unit, 80).1 && get(&compiler, &tiny("*x = 2;"), 90).1);
    compiler.version += ".1";
    assert!(get(&compiler, &unit, 90).1);
    Ok(())
}

fn candidates_fit_the_limits() -> Result<(), Missing> {
    let small = Limits { threads_per_block: 128, shared_bytes_per_block: 8 << 10, ..LIMITS };
    let shapes = |bytes| {
        TileShape::candidates(bytes, &small).iter().map(|s| (s.edge, s.rows)).collect::<Vec<_>>()
    };
    assert_eq!(shapes(16), [(16, 4), (16, 8)]);
    assert_eq!(shapes(4), [(16, 4), (16, 8), (32, 4)]);
    assert_eq!(shapes(24), []);
    Ok(())
}

/// A program prints each fact as the headers have it, and the library must export each function.
fn compare(interface: Interface) -> Result<(), Missing> {
    let (mut source, mut expected) = (String::new(), String::new());
    interface.headers.iter().for_each(|header| writeln!(source, "#include <{header}>").unwrap());
    source += include_str!("forms.h");
    source += "int main() {\n";
    let libraries =
        nvidia_folders("lib")?.into_iter().map(|folder| folder.join(interface.files[0]));
    let library = libraries.into_iter().find(|library| library.exists());
    // The driver comes in no wheel.
    assert_eq!(library.is_none(), interface.files == ["libcuda.so.1"]);
    let exports = library
        .map(|path| run(Command::new("nm").args(["-D", "--defined-only"]).arg(path)).success());
    for fact in &interface.facts {
        let (name, probe, value) = match fact {
            Fact::Value(name, value) => (name, format!("(long long)({name})"), value.to_string()),
            Fact::Function(name, forms) => {
                let is_it = |symbol: &str| symbol.split('@').next() == Some(name);
                assert!(
                    exports.as_ref().is_none_or(|all| all.split_whitespace().any(is_it)),
                    "{name}"
                );
                // Where the header renames a function, only the new name has its signature.
                writeln!(source, "#ifdef {name}\n#error {name} is an old name\n#endif").unwrap();
                (name, format!("forms((decltype(&{name})) nullptr)"), forms.clone())
            }
        };
        writeln!(source, "std::cout << \"{name}: \" << {probe} << '\\n';").unwrap();
        writeln!(expected, "{name}: {value}").unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let [file, program] = ["probe.cpp", "probe"].map(|name| folder.path().join(name));
    fs::write(&file, source + "}").unwrap();
    run(compiler_with_nvidia_headers()?.arg(file).arg("-o").arg(&program)).success();
    let actual = run(&mut Command::new(program)).success();
    let differing: Vec<_> = actual.lines().zip(expected.lines()).filter(|(a, b)| a != b).collect();
    assert!(actual == expected, "the header, and gridloom: {differing:#?}");
    Ok(())
}
