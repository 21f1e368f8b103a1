//! A build's results as JUnit XML: a suite for each kernel, and a case for each unit.

use std::time::Duration;

use kernelfan::{Problem, Report, Status};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

/// Every document starts with this, which identifies a file that kernelfan wrote.
pub(crate) const START: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"kernelfan\"";

pub(crate) fn document(report: &Report) -> anyhow::Result<String> {
    let mut document = quick_junit::Report::new("kernelfan");
    for units in report.units().chunk_by(|a, b| a.kernel() == b.kernel()) {
        let cases = units.iter().map(|unit| {
            let mut case =
                case(unit.target().name(), unit.status(), unit.problem(), unit.reason(), unit.diagnostics());
            case.set_time(Duration::from_secs_f64(super::progress::seconds(unit)));
            case
        });
        document.add_test_suite(suite(units[0].kernel(), cases));
    }
    for bundle in report.bundles() {
        let case = case(bundle.format(), bundle.status(), bundle.problem(), bundle.reason(), "");
        document.add_test_suite(suite(&format!("bundle {}", bundle.name()), [case]));
    }
    document.set_time(document.test_suites.iter().filter_map(|suite| suite.time).sum());
    Ok(document.to_string()?)
}

fn suite(name: &str, cases: impl IntoIterator<Item = TestCase>) -> TestSuite {
    let mut suite = TestSuite::new(name);
    for mut case in cases {
        case.set_classname(name);
        suite.add_test_case(case);
    }
    suite.set_time(suite.test_cases.iter().filter_map(|case| case.time).sum());
    suite
}

fn case(
    name: &str,
    status: Status,
    problem: Option<&Problem>,
    reason: Option<&str>,
    output: &str,
) -> TestCase {
    let mut case = TestCase::new(name, TestCaseStatus::success());
    match (status, problem) {
        (Status::Skipped, _) => {
            case.status = TestCaseStatus::skipped();
            case.status.set_message(reason.unwrap_or_default());
        }
        (_, Some(problem)) => {
            case.status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            case.status.set_type(problem.cause.name()).set_message(&problem.message).set_description(output);
        }
        _ => case.system_out = (!output.is_empty()).then(|| output.into()),
    }
    case
}
