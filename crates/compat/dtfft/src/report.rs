//! What a plan prints about itself, on rank 0.

use std::io::{self, Write};

use crate::code::{Code, Result, require};
use crate::plan::{Plan, Purpose};
use crate::route::Operation;

pub fn print_plan(plan: &Plan) {
    let (arguments, boxes) = (&plan.arguments, &plan.boxes);
    let mut lines = vec![
        format!(
            "dtFFT plan served by gridloom: {:?} of {:?} in {:?} precision, executor {}, backend {}",
            arguments.family,
            boxes.shape(boxes.input()),
            arguments.precision,
            arguments.executor.text().to_string_lossy(),
            plan.backend(Operation::Transpose).text().to_string_lossy(),
        ),
        format!("from {:?} to {:?} on grid {:?}", boxes.input(), boxes.output, plan.grid),
        "gridloom's own plans follow, with their axes slowest first".into(),
    ];
    lines.extend(
        plan.subplans.iter().map(|(purpose, subplan)| format!("{}: {subplan}", name(purpose))),
    );
    print(plan, &lines);
}

pub fn print_compression(plan: &Plan) -> Result<()> {
    let both = [&plan.arguments.transposes, &plan.arguments.reshapes];
    require(
        both.iter().any(|exchange_options| exchange_options.compression.is_some()),
        Code::CompressionNotUsed,
    )?;
    let mut lines = vec!["compression of what rank 0 has sent:".into()];
    for (purpose, subplan) in &plan.subplans {
        for exchange in subplan.report().exchanges {
            let line = |ratio| format!("  {}, {}: {ratio:.2} times", name(purpose), exchange.name);
            lines.extend(exchange.compression_ratio.map(line));
        }
    }
    print(plan, &lines);
    Ok(())
}

fn name(purpose: &Purpose) -> String {
    match purpose {
        Purpose::Transform => "execute".into(),
        Purpose::Move(route) => format!("{:?} to {:?}", route.from, route.to),
        Purpose::Start(route) => format!("{:?} to {:?}, started", route.from, route.to),
    }
}

fn print(plan: &Plan, lines: &[String]) {
    if plan.comm.rank() == 0 {
        // A closed output is no reason to fail a solver.
        let _ = writeln!(io::stdout(), "{}", lines.join("\n"));
    }
}
