//! `build --html`, as Chromium shows it.

use crate::support::project::{PLAIN, Project};

/// What a script finds after it has clicked `selectors` on the page, with these further options for the browser.
fn seen_with(project: &Project, options: &str, selectors: &[&str], question: &str) -> String {
    let driver = format!(
        "<iframe src=page.html width=1200 height=900></iframe><pre></pre><script>onload = async () => {{
           const page = frames[0].document, text = (selector) => page.querySelector(selector).innerText;
           for (const selector of {selectors:?}) {{
             page.querySelector(selector).dispatchEvent(new MouseEvent('click', {{ bubbles: true }}));
             await new Promise((go) => setTimeout(go, 50));
           }}
           document.querySelector('pre').textContent = {question};
         }}</script>"
    );
    project.write("driver.html", driver);
    let sandbox = if project.shell("id -u") == "0\n" { "--no-sandbox" } else { "" };
    let dom = project.shell(&format!(
        "chromium --headless {sandbox} {options} --disable-gpu --no-first-run --disable-background-networking \
         --disable-component-update --allow-file-access-from-files --virtual-time-budget=5000 --dump-dom driver.html 2>/dev/null"
    ));
    dom.split_once("<pre>").unwrap().1.split_once("</pre>").unwrap().0.into()
}

fn after_clicking(project: &Project, selectors: &[&str], question: &str) -> String {
    seen_with(project, "", selectors, question)
}

#[test]
fn the_page_leads_from_few_waves_to_the_source_line_in_light_and_dark() {
    let project = super::live_registers::heavy_project();
    project.write("amd.cl", project.read("amd.cl") + "// </script><img src=x>\n" + PLAIN);
    project.build(&["--html", "page.html", "--listings"]).exits(0);
    let question = "[getComputedStyle(page.body).color, text('#title'), text('#source .selected'), text('#instructions .selected'),
        page.querySelectorAll('#graph .selected, #curve .cursor[d], img').length].join('|')";
    let colours = ["1", "0"].map(|scheme| {
        let options = format!("--blink-settings=preferredColorScheme={scheme}");
        let seen =
            seen_with(&project, &options, &[".attention a", "#holders button:nth-of-type(2)"], question);
        let [colour, title, line, instruction, marks] = seen.split('|').collect::<Vec<_>>()[..] else {
            panic!("{seen}")
        };
        assert!(
            title == "heavy in amd, on gfx900" && line.contains("a[i] = p[i * n]") && marks == "2",
            "{seen}"
        );
        assert!(instruction.contains("load") || instruction.contains("v_"), "{seen}");
        colour.to_owned()
    });
    assert_ne!(colours[0], colours[1]);
    let first_after_sorting = ["#headings .number button"; 2];
    assert_eq!(after_clicking(&project, &first_after_sorting, "text('#rows a')"), "k");
}

#[test]
fn a_click_shows_diagnostics_figures_and_heat_maps_all_as_text() {
    let project = Project::with_kernel(PLAIN, "targets = [\"gfx900\", \"Fiji\"]");
    project.write(
        "<img src=x>\".cl",
        format!("#ifdef __gfx900__\n#error </pre><script>alert(1)</script>\n#endif\n{PLAIN}"),
    );
    project.build(&["--html", "page.html"]).exits(1);

    let seen =
        after_clicking(&project, &[], "page.querySelectorAll('img, link').length + page.body.innerText");
    assert!(seen.starts_with("0Build completed for 2 devices, 2 kernels: 3 succeeded, 1 failed."), "{seen}");
    assert!(seen.contains("&lt;img src=x&gt;\"") && seen.contains("jobs ran"), "{seen}");
    let seen = after_clicking(&project, &["#status .bad a"], "page.body.innerText");
    assert!(seen.contains("error: &lt;/pre&gt;&lt;script&gt;alert(1)"), "{seen}");
    let seen = after_clicking(&project, &["[for=by-occupancy]", "#occupancy .heat a"], "page.body.innerText");
    assert!(seen.contains("The lowest occupancy") && !seen.contains('✗'), "{seen}");
}
