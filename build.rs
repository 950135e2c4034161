//! Links the binary at a fixed address on Linux. Relocating DataFusion's tables at every start takes a
//! third of the time of a short query.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
