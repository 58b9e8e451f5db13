use clap::Parser;

#[derive(Parser)]
struct Arguments {
    pattern: String,
    text: String,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Arguments::parse();
    println!("{}", tally::count(&arguments.pattern, &arguments.text)?);
    Ok(())
}
