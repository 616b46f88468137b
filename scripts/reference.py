"""Writes docs/reference/ from the comments of the C header, the Fortran module and the Python package.

Run it after a change to any of those. With --check it writes nothing, and fails if a page is stale.
"""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HEADER = ROOT / "crates/gridloom-c/include/gridloom.h"
FORTRAN = ROOT / "crates/gridloom-c/fortran"
PYTHON = ROOT / "python/gridloom"
# The Python modules with public names, in the order of the page, each with its section's title.
PYTHON_SECTIONS = {
    "_communicator": "Communicators",
    "_layout": "Layouts",
    "_on_root": "Whole arrays on one rank",
    "_plan": "Plans",
    "_fft": "FFTs",
    "_maps": "Plans made from an FFT",
    "_poisson": "Poisson's equation",
    "_redistribute": "Redistributions",
    "_pencils": "Pencils",
    "_halo": "Halos",
    "_gather_scatter": "Gather-scatter",
    "_files": "Files",
    "_options": "Workspaces and options",
    "_errors": "Errors",
}


@dataclass
class Item:
    """One public name: its declaration, its description, and a table of its members."""

    name: str
    code: str
    text: str
    members: list[tuple[str, str]] = field(default_factory=list)


Sections = dict[str, list[Item]]


def joined(text: str) -> str:
    return " ".join(text.split())


def prose(text: str) -> str:
    """Marks gridloom's names as code, and escapes the other stars."""

    def marked(part: str) -> str:
        with_names = re.sub(r"\b(gridloom|GRIDLOOM)_[\w*]+(\(\w*\))?", r"`\g<0>`", part)
        return with_names.replace(" * ", r" \* ")

    return "".join(p if p.startswith("`") else marked(p) for p in re.split(r"(`[^`]*`)", text))


def page(title: str, introduction: str, language: str, sections: Sections) -> str:
    def link(section: str) -> str:
        return f"[{section}](#{section.lower().replace(',', '').replace(' ', '-')})"

    notice = "<!-- scripts/reference.py writes this page from the source's comments. -->"
    parts = [notice, f"# {title}", introduction, " · ".join(map(link, sections))]
    for section, items in sections.items():
        parts.append(f"## {section}")
        for item in items:
            parts.append(f"### {item.name}")
            parts.append(item.code and f"```{language}\n{item.code}\n```")
            parts.append(prose(item.text))
            if item.members:
                cells = [(f"`{name}`", prose(text)) for name, text in item.members]
                rows = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in cells]
                lines = ["name | meaning", "--- | ---", *rows]
                parts.append("\n".join(f"| {line} |" for line in lines))
    return "\n\n".join(filter(None, parts)) + "\n"


def c_text(comment: str) -> str:
    return re.sub(r"\n *\*", "\n", comment).replace("\n ", "\n").strip()


def c_item(comment: str, code: str) -> Item:
    if "{" not in code:
        name = re.findall(r"(\w+)(?:\(| \d|;)", code)[0]
        return Item(f"`{name}`", code.strip(), c_text(comment))
    pairs = re.findall(r"/\*\*(.*?)\*/\s*(.*?)[,;]?\n", code, re.DOTALL)
    members = [(member, joined(c_text(text))) for text, member in pairs]
    if code.startswith("enum"):
        first, last = (members[end][0].split()[0] for end in (0, -1))
        return Item(f"`{first}` to `{last}`", "", c_text(comment), members)
    return Item(f"`{code.split()[-1].rstrip(';')}`", "", c_text(comment), members)


def c_sections() -> Sections:
    """Reads each `/** comment */` at the start of a line, with the declaration that follows."""
    declaration = r"#define[^\n]*|(?:enum|typedef struct) \{.*?\n\}[^;]*;|[^;{]*[^;{ ];?"
    _, *parts = re.split(r"/\* ---- (.*?) ---- \*/", HEADER.read_text())
    pattern = re.compile(rf"^/\*\*(.*?)\*/\n({declaration})", re.DOTALL | re.MULTILINE)
    return {
        title: [c_item(*found) for found in pattern.findall(text)]
        for title, text in zip(parts[::2], parts[1::2], strict=True)
    }


def c_page() -> str:
    opening = c_text(HEADER.read_text().split("*/")[0]).split("\n\n", 1)[1]
    introduction = (
        "This page lists all of `gridloom.h`. [C and C++](../c.md) says how to install and link it, "
        "and\n[`gridloom.hpp`](../../crates/gridloom-c/include/gridloom.hpp) describes the C++ "
        f"classes over these calls.\n\n{prose(opening)}"
    )
    return page("C reference", introduction, "c", c_sections())


def fortran_statements(source: str) -> list[tuple[str, str]]:
    """Returns each statement with the `!>` comment before it, which may be empty."""
    statements, comment = [], ""
    for line in map(str.strip, re.sub(r" *&\n *", " ", source).splitlines()):
        if line.startswith("!>"):
            comment += line[3:] + "\n"
        elif line and not line.startswith("!"):
            statements.append((comment.strip(), line))
            comment = ""
    return statements


def fortran_items(statements: list[tuple[str, str]]) -> Iterator[Item]:
    """Yields the constants, types, generic interfaces and procedures that have a comment."""

    def body(start: int) -> list[tuple[str, str]]:
        end = next(n for n in range(start, len(statements)) if statements[n][1].startswith("end"))
        return statements[start + 1 : end]

    def signature(specific: str, shown: str) -> str:
        heading = re.compile(rf"(subroutine|function) {specific}\(")
        start = next(n for n, (_, line) in enumerate(statements) if heading.search(line))
        line = statements[start][1]
        result = re.findall(r"result\((\w+)\)", line)
        is_shown = re.compile(rf"intent\(|:: (?:{'|'.join(result) or specific})\b")
        declarations = [each for _, each in body(start) if is_shown.search(each)]
        return "\n  ".join([line.replace(f" {specific}(", f" {shown}("), *declarations])

    for start, (text, line) in enumerate(statements):
        if not text:
            continue
        if found := re.match(r"integer, parameter :: (\w+)", line):
            yield Item(f"`{found[1]}`", "", text)
        elif found := re.match(r"type\b[^(].*: (gridloom_\w+)$", line):
            yield Item(
                f"`type({found[1]})`", "", text, [(m, joined(t)) for t, m in body(start) if t]
            )
        elif found := re.match(r"interface (gridloom_\w+)", line):
            specifics = body(start)[0][1].removeprefix("module procedure ").split(", ")
            code = "\n\n".join(signature(specific, found[1]) for specific in specifics)
            yield Item(f"`{found[1]}`", code, text)
        elif found := re.search(r"(?:subroutine|function) (gridloom_\w+)\(", line, re.IGNORECASE):
            yield Item(f"`{found[1]}`", signature(found[1], found[1]), text)


def fortran_page() -> str:
    """Lists the items in the sections, and in the order, of their namesakes in the C header."""
    files = [fortran_statements(path.read_text()) for path in sorted(FORTRAN.glob("*.[fi]*"))]
    items = [item for statements in files for item in fortran_items(statements)]

    def bare(name: str) -> str:
        return str(re.findall(r"(?i)gridloom_\w+", name)[0]).replace("_DO_", "_")

    lists = (s for file in files for _, s in file if s.startswith(("public", "use gridloom_c,")))
    public = {bare(name) for line in lists for name in re.findall(r"(?i)gridloom_\w+", line)}
    if missing := public - {bare(item.name) for item in items} - {"gridloom_c"}:
        sys.exit(f"these public names of the Fortran module have no !> comment: {missing}")

    sections: Sections = {}
    for title, c_items in c_sections().items():
        sections[title] = []
        for c in c_items:
            if " to " in c.name:
                wanted = [bare(member) for member, _ in c.members]
                constants = [item for item in items if bare(item.name) in wanted]
                members = [(item.name.strip("`"), joined(item.text)) for item in constants]
                name = f"{constants[0].name} to {constants[-1].name}"
                sections[title].append(Item(name, "", c.text, members))
            else:
                constants = [item for item in items if bare(item.name) == bare(c.name)]
                sections[title] += constants
            items = [item for item in items if item not in constants]
    if items:
        sections["Calls that only Fortran has"] = items

    opening = fortran_statements((FORTRAN / "gridloom.f90").read_text())[0][0].split("\n\n", 1)[1]
    introduction = (
        "This page lists all of the module `gridloom`. [Fortran](../fortran.md) says how to install "
        f"and link it.\n\n{prose(opening)}\n\n`ELEMENT` stands for a real, complex or integer type "
        "with parts of 4 or 8 bytes."
    )
    return page("Fortran reference", introduction, "fortran", sections)


def python_text(node: ast.ClassDef | ast.FunctionDef) -> tuple[str, list[tuple[str, str]]]:
    """Splits a docstring into its prose and its options, each a name with indented lines below."""
    text, option = ast.get_docstring(node) or "", r"(?m)^(\w[\w, ]*)\n((?: {4}.*\n?)+)"
    options = [(name, joined(lines)) for name, lines in re.findall(option, text)]
    return re.sub(option, "", text).strip(), options


def python_signature(name: str, node: ast.FunctionDef) -> str:
    """Returns the call with its defaults, and without annotations, which name private aliases."""
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    listed = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
    return f"{name}({listed})"


def python_class(node: ast.ClassDef, hidden: dict[str, ast.ClassDef]) -> Iterator[Item]:
    """Yields a class and its members, with those that it inherits from a hidden class."""
    body, ancestor = list(node.body), node
    while ancestor.bases and (name := ast.unparse(ancestor.bases[0])) in hidden:
        ancestor = hidden[name]
        body += ancestor.body[1:]
    functions = [each for each in body if isinstance(each, ast.FunctionDef)]
    maker = next((each for each in functions if each.name == "__init__"), None)
    # Programs do not make these objects themselves.
    is_made = maker is not None and node.name not in ("Communicator", "Pending")
    code = python_signature(node.name, maker) if maker and is_made else ""
    yield Item(f"`{node.name}`", code, *python_text(node))

    attributes = [
        (ast.unparse(each.target), joined(ast.literal_eval(after.value)))
        for each, after in pairwise(body)
        if isinstance(each, ast.AnnAssign) and isinstance(after, ast.Expr)
    ]
    methods = []
    for function in functions:
        if function.name.startswith("_") and function.name != "__call__":
            continue
        if any(re.search("setter|overload", ast.unparse(it)) for it in function.decorator_list):
            continue
        if any("property" in ast.unparse(each) for each in function.decorator_list):
            attributes.append((function.name, joined(python_text(function)[0])))
        else:
            name = f"{node.name}.{function.name}"
            methods.append(
                Item(f"`{name}`", python_signature(name, function), *python_text(function))
            )
    if attributes:
        yield Item(f"Attributes of `{node.name}`", "", "", attributes)
    yield from methods


def python_page() -> str:
    modules = {path.stem: ast.parse(path.read_text()) for path in PYTHON.glob("*.py")}
    listed = next(each for each in modules["__init__"].body if isinstance(each, ast.Assign))
    public = set(ast.literal_eval(listed.value)) - {"__version__"}
    classes = (each for tree in modules.values() for each in tree.body)
    hidden = {c.name: c for c in classes if isinstance(c, ast.ClassDef) and c.name not in public}
    sections: Sections = {title: [] for title in PYTHON_SECTIONS.values()}
    for module, title in PYTHON_SECTIONS.items():
        for node in modules[module].body:
            if isinstance(node, ast.ClassDef) and node.name in public:
                sections[title] += python_class(node, hidden)
            elif isinstance(node, ast.FunctionDef) and node.name in public:
                code = python_signature(node.name, node)
                sections[title].append(Item(f"`{node.name}`", code, *python_text(node)))
    shown = {item.name.strip("`") for items in sections.values() for item in items}
    if missing := public - shown:
        sys.exit(f"add the modules of these names to PYTHON_SECTIONS: {missing}")
    introduction = (
        "This page lists all of the package `gridloom`. [Python](../python.md) says how to install it, "
        "and which arrays it takes.\nAll ranks must make a collective call, in the same order. The class "
        "of each operation, such as `FFT`,\nis a `Plan`, and has its methods too."
    )
    # The fences name no language, so that ruff does not take the signatures for statements.
    return page("Python reference", introduction, "", sections)


def main() -> None:
    pages = {"c.md": c_page(), "fortran.md": fortran_page(), "python.md": python_page()}
    for name, text in pages.items():
        path = ROOT / "docs/reference" / name
        if sys.argv[1:] != ["--check"]:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            sys.exit(f"docs/reference/{name} is stale; run python3 scripts/reference.py")


if __name__ == "__main__":
    main()
