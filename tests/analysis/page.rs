//! `build --html`, as a browser shows it.

use serde_json::json;

use super::live_registers::heavy;
use crate::support::browser::seen;
use crate::support::project::{PLAIN, Project};

#[test]
fn the_page_leads_from_few_waves_to_the_source_line_and_to_another_target() {
    let source =
        heavy("kernel void heavy(global", "get_global_id(0)").replace("    for", &format!("{:60}for", ""));
    let project = Project::with_kernel(
        &(source + "// </script><img src=x>\n" + PLAIN),
        "targets = ['gfx900', 'gfx1030']",
    );
    project.build(&["--html", "page.html", "--listings=3"]).exits(0);
    let script = "
        const seen = { listed: all('#rows a').map((link) => link.className) };
        await click('.attention a');
        seen.opened = [text('#title'), one('#function').contains(page.activeElement)];
        await click('#holders button:nth-of-type(2)');
        seen.marked = [text('#source .selected code').trim(), all('#graph .selected, #curve .cursor[d], img').length];
        frame.width = 800;
        await pause();
        const code = page.createRange();
        code.selectNodeContents(one('#source .selected code'));
        seen.narrow = code.getBoundingClientRect().right <= one('#source').getBoundingClientRect().right + 8;
        await enter('#compared', '1');
        seen.compared = [texts('#figures tr > th:first-child').slice(1), ['.added', '.removed', '.operands'].map((kind) => all(`#diff ${kind}`).length > 0)];
        await enter('#compared', '-1');
        await enter('#shown', '1');
        seen.switched = text('#title');
        await press('Escape');
        seen.closed = [one('#function').open, page.activeElement === one('.attention a'), isInView(named('#headings th', 'occupancy'))];
        return seen;";
    assert_eq!(
        seen(&project, "page.html", script),
        json!({
            "listed": ["listed", "listed", "listed", ""],
            "opened": ["heavy in k, on gfx900", true],
            "marked": ["for (int i = 0; i < 60; i++) a[i] = p[i * n];", 2],
            "narrow": true,
            "compared": [["Left: gfx900", "Right: gfx1030"], [true, true, true]],
            "switched": "heavy in k, on gfx1030",
            "closed": [false, true, true],
        })
    );
}

#[test]
fn each_problem_is_named_once_with_its_cause_first_and_all_as_text() {
    let targets = "targets = ['Baffin', 'Ellesmere', 'Fiji', 'gfx804', 'gfx900']\nbudget = { registers = 1 }";
    let project = Project::with_kernel(PLAIN, targets);
    project.write("typo.h", format!("void f() {{\n{}}}\n", "tpyo;\n".repeat(5)));
    project.write("a.cl", "#include \"typo.h\"\n");
    project.write("<img src=x>\".cl", "#ifdef __gfx900__\n#error </pre><script>alert(1)</script>\n#endif\n");
    project.write("wide.cl", "kernel __attribute__((reqd_work_group_size(64, 64, 1))) void wide() {}\n");
    project.build(&["--html", "page.html"]).exits(1);
    let script = "
        const seen = { causes: texts('.attention b'), scopes: texts('.attention span') };
        await click('.attention a', 'alert');
        seen.unit = [page.activeElement.id, text('#unit pre').includes('error: </pre>'), all('img, link').length];
        await press('Escape');
        await click('#status a');
        await press('Escape');
        await press('ArrowRight');
        seen.moved = page.activeElement.title.split(' for ').pop();
        await click('[for=by-occupancy]');
        await click('#occupancy .heat a');
        await click('#unit a');
        seen.fromUnit = text('#title');
        seen.slowest = all('#slowest tr').length > 3;
        return seen;";
    let seen = seen(&project, "page.html", script);
    assert_eq!(
        seen,
        json!({
            "causes": [
                "registers is 2 to 3, over the budget of 1",
                "</pre><script>alert(1)</script>",
                "use of undeclared identifier 'tpyo'",
                "cannot launch: it requires work-groups of 4096 threads (64 x 64 x 1), and at most 1024 fit",
            ],
            "scopes": [
                "k in k, on all 5",
                "<img src=x>\".cl:2 in <img src=x>\", on gfx900",
                "./typo.h:2, ./typo.h:3, ./typo.h:4 and 2 more in a, on all 5",
                "wide in wide, on all 5",
            ],
            "unit": ["unit", true, 0],
            "moved": "Ellesmere: succeeded",
            "fromUnit": "k in k, on Baffin, Ellesmere, Fiji and 1 more",
            "slowest": true,
        })
    );
}

#[test]
fn the_page_claims_only_what_is_known() {
    let project = Project::new(&[("k.cu", "__global__ void k() {}")]);
    let attention = |targets: &str, status| {
        project.build(&["k.cu", "-t", targets, "--html", "page.html"]).exits(status);
        project
            .read("page.html")
            .split_once("<ul class=attention>")
            .unwrap()
            .1
            .split_once("</ul>")
            .unwrap()
            .0
            .to_owned()
    };
    let of_ptx = attention("compute_80", 0);
    assert!(
        of_ptx.contains("<b>Nothing failed.</b>") && of_ptx.contains("no figures for compute_80"),
        "{of_ptx}"
    );
    project.write(
        "targets.toml",
        "targets = 'sm_80'\n[[kernel]]\nsource = 'k.cu'\n[[bundle]]\nformat = 'fatbin'",
    );
    project.write("target/kernels/k.fatbin", "not kernelfan's");
    let of_bundle = attention("sm_80", 1);
    assert!(
        of_bundle.contains("bundle k was not written") && !of_bundle.contains("Nothing failed"),
        "{of_bundle}"
    );
}

#[test]
fn a_sweep_is_sorted_and_filtered_by_its_keys_and_a_link_outlives_a_rebuild() {
    let project = Project::new(&[
        ("k.cl", "kernel void k(global int *p) { p[MWG] = ODD; }\n"),
        (
            "targets.toml",
            "targets = 'gfx900'\n[[kernel]]\nsource = '*.cl'\nvariants = { MWG = [128, 16, 160, 32], ODD = [0, 1] }",
        ),
    ]);
    project.build(&["--html", "page.html"]).exits(0);
    let script = "
        for (const name of ['ODD', 'ODD', 'MWG']) await click('#headings button', name);
        const seen = { focus: page.activeElement.textContent, sorted: [column('MWG').join(' '), column('ODD').join('')], filtered: [] };
        for (const filter of ['tpyo > 1', 'MWG=16', 'spills == 0 && MWG > 32 odd!=0']) {
            await enter('#filter', filter);
            seen.filtered.push(text('#count'));
        }
        await click('#rows a');
        return [seen, view.location.hash];";
    let first = seen(&project, "page.html", script);
    let filtered = ["No column is named tpyo.", "2 of 2 shown.", "2 of 2 shown."];
    assert_eq!(
        first[0],
        json!({ "focus": "MWG", "sorted": ["16 16 32 32 128 128 160 160", "10101010"], "filtered": filtered })
    );

    project.write("a.cl", "kernel void a(global int *p) { *p = p[1] * p[2] / p[3]; }\n");
    project.build(&["--html", "page.html"]).exits(0);
    let script =
        "const title = text('#title'); await press('Escape'); return [title, column('MWG').join(' ')];";
    let link = format!("page.html{}", first[1].as_str().unwrap());
    assert_eq!(seen(&project, &link, script), json!(["k in k-MWG_128-ODD_1, on gfx900", "128 128 160 160"]));
}
