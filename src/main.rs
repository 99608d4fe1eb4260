fn main() -> std::process::ExitCode {
    ravelin::cli::main()
}
