//! Completions and packed kernels. `scripts/check_install.sh` checks a whole tarball, with real kernels.

use crate::support::{Run, Sandbox};

#[test]
fn each_shell_is_told_of_the_commands_and_their_options() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = sandbox.run(&["completions", shell]).succeeds().stdout;
        assert!(["doctor", "gpu-memory", "null-padding"].iter().all(|word| script.contains(word)), "{shell}");
    }
    sandbox.run(&["completions", "dos"]).exits_with(2).says("bash");
}

#[test]
fn bash_completes_a_command_and_a_value() {
    let sandbox = Sandbox::new();
    let script = sandbox.run(&["completions", "bash"]).succeeds().stdout;
    let asked = r#"
        ask() { COMP_WORDS=(basalt "$@"); COMP_CWORD=$#; _basalt basalt "${@: -1}" "${COMP_WORDS[$#-1]}"; echo "${COMPREPLY[*]}"; }
        ask doc; ask bench tp; ask load --device b"#;
    sandbox.write("ask.sh", script + asked);
    let output = std::process::Command::new("bash").arg(sandbox.path("ask.sh")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "doctor\ntpcds\nboth\n");
}

#[test]
fn doctor_names_a_damaged_file_of_kernels() {
    let sandbox = Sandbox::new();
    sandbox.write("packed/sm90-cuda12.kernels", [0; 100]);
    let mut command = sandbox.command(&["doctor"]);
    command.env("BASALT_KERNEL_DIR", "packed");
    let report = Run::of(command, "").succeeds().stdout;
    assert!(report.contains("missing  packed/sm90-cuda12.kernels is damaged"), "{report}");
}

#[test]
fn nvrtc_is_not_looked_for_where_it_is_forbidden() {
    let sandbox = Sandbox::new();
    let traced = |args: &[&str], setting| {
        let mut command = sandbox.command(args);
        command.env("BASALT_NO_NVRTC", setting).env("LD_DEBUG", "files").env_remove("BASALT_KERNEL_DIR");
        Run::of(command, "")
    };
    assert!(traced(&["doctor"], "0").stderr.contains("libnvrtc"));
    for args in [&["compile-kernels", "out"][..], &["doctor", "--fix"]] {
        assert!(!traced(args, "1").fails().says("BASALT_NO_NVRTC forbids").stderr.contains("libnvrtc"));
    }
}

#[test]
fn an_architecture_is_a_compute_capability_that_basalt_runs_on() {
    for wrong in ["90", "7.0", "8.10", "sm_86"] {
        Sandbox::new()
            .run(&["compile-kernels", "out", "--architectures", wrong])
            .exits_with(2)
            .says("from 7.5 up");
    }
}
