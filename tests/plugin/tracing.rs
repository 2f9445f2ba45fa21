//! The summary and the trace file.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

const AWKWARD_NAME: &str = "a[\"\\\n]";

fn work() {
    omprtl_amdgpu::events::start();
    let _span = omprtl_amdgpu::events::span(|| "region".to_owned());
    let (mut stream, step) = (
        device(0).stream().unwrap(),
        kernels(0).kernel("step").unwrap(),
    );
    stream.label_copies(|| Some(AWKWARD_NAME.to_owned()));
    let values = upload(&mut stream, &[1; 64]);
    for _ in 0..3 {
        launch(&mut stream, &step, &[values, 0], line(1, 64)).unwrap();
    }
    assert_eq!(download(&mut stream, values, 1), [27]);
}

#[test]
fn the_summary_counts_kernels_and_bytes() {
    let summary = isolated(
        &[("OMPRTL_SUMMARY", "on"), ("OMPRTL_TIME_LABEL", "simulated")],
        work,
    );
    assert!(summary.contains("(simulated times)"), "{summary}");
    let row = |name| {
        summary
            .lines()
            .find(|line| line.ends_with(name))
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
    };
    let (kernel, variable) = (row("step"), row("a[\"\\ ]"));
    assert_eq!((kernel[0], kernel[7]), ("3", "8/8"), "{summary}");
    assert!(kernel[2].parse::<f64>().unwrap() > 0.0, "{summary}");
    assert_eq!(
        (variable[0], &variable[2..5]),
        ("2", &["256", "4", "0"][..]),
        "{summary}"
    );
}

#[test]
fn each_rank_writes_a_timeline_in_the_order_of_its_work() {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let written = directory.join("trace.rank3.json");
    let _ = std::fs::remove_file(&written);
    isolated(
        &[
            (
                "LIBOMPTARGET_PROFILE",
                directory.join("trace.json").to_str().unwrap(),
            ),
            ("PMI_RANK", "3"),
        ],
        work,
    );

    let events: Vec<Value> = serde_json::from_slice(&std::fs::read(written).unwrap()).unwrap();
    let spans: Vec<_> = events.iter().filter(|event| event["ph"] == "X").collect();
    let names: Vec<_> = spans
        .iter()
        .map(|span| span["name"].as_str().unwrap())
        .collect();
    assert_eq!(
        names,
        [
            &format!("{AWKWARD_NAME} to device"),
            "step",
            "step",
            "step",
            &format!("{AWKWARD_NAME} to host"),
            "region"
        ]
    );
    assert_eq!(
        spans[0]["args"],
        json!({ "bytes": 256, "variable": AWKWARD_NAME })
    );
    assert_eq!(
        spans[1]["args"],
        json!({ "teams": 1, "threads": 64, "symbol": "step" })
    );
    let starts: Vec<_> = spans
        .iter()
        .map(|span| span["ts"].as_f64().unwrap())
        .collect();
    assert!(
        starts[..5].is_sorted() && starts[5] <= starts[0],
        "{starts:?}"
    );
    assert!(starts[4] <= starts[5] + spans[5]["dur"].as_f64().unwrap());
}

#[test]
fn the_timeline_is_on_disk_before_the_process_ends() {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("unfinished.json");
    isolated(&[("LIBOMPTARGET_PROFILE", path.to_str().unwrap())], || {
        work();
        let events: Vec<Value> =
            serde_json::from_str(&(std::fs::read_to_string(&path).unwrap() + "]")).unwrap();
        assert!(events.iter().any(|event| event["cat"] == "copy"));
    });
}
