//! Reads the exported functions and `repr(C)` structs of Rust source, and writes them as C++ in the
//! type names of `types.hpp`.

/// An exported function, with its type in C++.
pub struct Function {
    pub name: String,
    pub signature: String,
}

/// A `repr(C)` struct, with its definition in C++.
pub struct Struct {
    pub name: String,
    pub fields: Vec<String>,
    pub definition: String,
}

/// Returns the text between the first `start` and the next `end`.
pub fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let found = text.split_once(start).and_then(|(_, rest)| rest.split_once(end));
    found.unwrap_or_else(|| panic!("no {start:?} and {end:?} in {text:.200}")).0
}

/// Reads every function with `#[unsafe(no_mangle)]` or `#[unsafe(export_name = ..)]`.
pub fn functions(source: &str) -> Vec<Function> {
    let read = |item: &str| {
        let (own_name, rest) = between(item, "extern \"C\" fn ", "{").split_once('(').unwrap();
        let is_renamed = item.starts_with("export_name");
        let name = if is_renamed { between(item, "\"", "\"") } else { own_name };
        Function { name: name.into(), signature: function_type(rest) }
    };
    source.split("#[unsafe(").skip(1).map(read).collect()
}

/// Reads every struct with `#[repr(C)]`.
pub fn structs(source: &str) -> Vec<Struct> {
    let read = |item: &str| {
        let heading = between(item, "struct ", " {");
        let name = heading.trim_end_matches("<T>");
        let template = if name == heading { "" } else { "template <class T> " };
        let (mut fields, mut members) = (Vec::new(), String::new());
        for field in split_list(between(item, "{", "}")) {
            let (field, rust) = field.trim_start_matches("pub ").split_once(": ").unwrap();
            members += &format!("{} {field}; ", cpp_type(rust));
            fields.push(field.into());
        }
        let definition = format!("{template}struct {name} {{ {members}}};");
        Struct { name: name.into(), fields, definition }
    };
    source.split("#[repr(C)]").skip(1).map(read).collect()
}

/// Translates what follows the opening parenthesis of a function: `name: A, B) -> R`.
fn function_type(rest: &str) -> String {
    let (parameters, result) = rest.rsplit_once(')').unwrap();
    let result = result.trim().strip_prefix("->").map_or("void".into(), cpp_type);
    let translate = |parameter: &str| match parameter.split_once(": ") {
        Some((name, rust)) if !name.contains('(') => cpp_type(rust),
        _ => cpp_type(parameter),
    };
    let parameters: Vec<_> = split_list(parameters).into_iter().map(translate).collect();
    format!("{result}({})", parameters.join(", "))
}

fn cpp_type(rust: &str) -> String {
    let rust = rust.trim();
    let after = |prefixes: [&str; 2]| prefixes.iter().find_map(|prefix| rust.strip_prefix(prefix));
    if let Some(pointee) = after(["*mut ", "&mut "]) {
        format!("Pointer<{}>", cpp_type(pointee))
    } else if let Some(pointee) = after(["*const ", "&"]) {
        format!("ConstPointer<{}>", cpp_type(pointee))
    } else if let Some(rest) = rust.strip_prefix("extern \"C\" fn(") {
        format!("Pointer<{}>", function_type(rest))
    } else if rust.starts_with('[') {
        format!("FixedArray<{}, {}>", cpp_type(between(rust, "[", ";")), between(rust, ";", "]"))
    } else if let Some((outer, inner)) = rust.strip_suffix('>').and_then(|r| r.split_once('<')) {
        format!("{outer}<{}>", cpp_type(inner))
    } else {
        rust.into()
    }
}

/// Splits at the commas that lie outside parentheses.
fn split_list(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    };
    list.split(is_separator).map(str::trim).filter(|item| !item.is_empty()).collect()
}
