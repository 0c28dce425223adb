fn main() {
    // bashkit takes about 16 KiB for each function that a script is inside.
    println!("cargo::rustc-link-arg=-zstack-size={}", 8 << 20);
}
