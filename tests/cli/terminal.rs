//! Help, completions, colour, and terminals that are narrow or gone.

use crate::support::{Bench, NUMBERED};

const BINARY: &str = env!("CARGO_BIN_EXE_mcpramp");

#[test]
fn bash_completes_a_command_and_its_flags() {
    let bench = Bench::new();
    bench.write("script", bench.cli("completions bash").stdout);
    for (typed, word, completed) in
        [("capa", 1, "capacity\n"), ("run --fail", 2, "--fail-on\n"), ("run --row-order se", 3, "sequential\n")]
    {
        let ask = format!(
            "COMP_WORDS=(mcpramp {typed}); COMP_CWORD={word}; _mcpramp mcpramp ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}"
        );
        assert_eq!(bench.spawn("bash", &format!("-c '. ./script; {ask}; echo $COMPREPLY'")).finish().stdout, completed);
    }
}

#[test]
fn a_narrow_terminal_gets_every_figure_within_its_width() {
    let mut bench = Bench::new();
    bench.load(&format!("{} {NUMBERED} --tool fail -n 20 --out a.json", bench.http_server("")), 0);
    let lines = ["report last", "history list", "compare a.json a.json"];
    let wide = lines.map(|line| bench.cli(line).stdout);
    bench.env.push(("COLUMNS", "50"));
    for (line, wide) in lines.into_iter().zip(wide) {
        let narrow = bench.cli(line).stdout;
        assert!(wide.lines().any(|line| line.chars().count() > 50), "{wide}");
        assert!(narrow.lines().all(|line| line.chars().count() <= 50), "{narrow}");
        assert!(wide.split_whitespace().all(|word| narrow.contains(word)), "{narrow}");
    }
}

#[test]
fn the_live_display_keeps_every_figure_on_a_narrow_terminal() {
    let bench = Bench::new();
    let run = format!("run {} --tool wipe --warmup 0s --rate 10 --duration 2s", bench.http_server(""));
    let command = format!("stty cols 40 rows 20; env -u CI TERM=xterm {BINARY} {run} >/dev/null");
    let shown = bench.spawn("script", &format!("--quiet --command '{command}' /dev/null")).finish().stdout;
    // Lines are padded to the terminal's width, and left to wrap.
    let frame = shown.split('\x1b').rfind(|frame| frame.contains("offered")).unwrap();
    let frame: Vec<_> = frame.chars().skip_while(|letter| !"█░".contains(*letter)).collect();
    let rows: Vec<String> = frame.chunks(40).map(String::from_iter).collect();
    for word in ["offered,", "achieved", "failed,", "active;", "p50", "p95", "p99"] {
        assert!(rows.iter().any(|row| row.split(' ').any(|whole| whole == word)), "{word}: {rows:?}");
    }
}

#[test]
fn no_color_keeps_escapes_off_a_terminal() {
    let bench = Bench::new();
    let url = bench.http_server("");
    for line in ["run --help".into(), "run --no-such-flag".into(), format!("-v ping {url}")] {
        let [coloured, plain] = ["", "1"].map(|setting| {
            let command = format!("env -u CI TERM=xterm NO_COLOR={setting} {BINARY} {line}");
            bench.spawn("script", &format!("--quiet --command '{command}' /dev/null")).finish().stdout
        });
        assert!(coloured.contains('\x1b') && !plain.contains('\x1b') && plain.len() > 50, "{line}: {plain:?}");
    }
}

#[test]
fn a_closed_stdout_is_no_failure() {
    let bench = Bench::new();
    let url = bench.http_server("");
    bench.load(&format!("{url} {NUMBERED} -n 1 --out a.json"), 0);
    let with_server =
        ["inspect", "ping", "try --tool wipe", "call --tool wipe"].map(|command| format!("{command} {url}"));
    let without =
        ["--help", "schema", "completions zsh", "history list", "report a.json --markdown", "compare a.json a.json"];
    for line in with_server.iter().map(String::as_str).chain(without) {
        // Its reader is gone before it starts.
        bench.write("closed", format!("mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; rm pipe; exec {BINARY} {line} >&4"));
        bench.spawn("sh", "closed").finish().exited(0);
    }
}
