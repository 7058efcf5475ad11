//! Compiles `request.c` against the librdkafka that is linked.

fn main() {
    let told = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
    let (source, root) = ("src/wire/request.c", told("DEP_RDKAFKA_ROOT"));
    println!("cargo::rerun-if-changed={source}");
    cc::Build::new()
        .file(source)
        .include(format!("{root}/src"))
        .include(told("DEP_OPENSSL_INCLUDE"))
        .extra_warnings(false)
        .compile("millrace_request");
}
