//! Runs a script on a page in real browsers.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use super::is_extended;
use super::project::Project;
use super::tools::installed;

/// What a script may call. Each action waits for the page to follow it.
const HELPERS: &str = "
    const frame = document.querySelector('iframe'), view = frame.contentWindow, page = view.document;
    const all = (selector) => [...page.querySelectorAll(selector)], one = (selector) => page.querySelector(selector);
    const texts = (selector) => all(selector).map((element) => element.innerText), text = (selector) => texts(selector)[0];
    const pause = () => new Promise((go) => setTimeout(go, 30));
    const named = (selector, name) => all(selector).find((element) => element.textContent.includes(name ?? ''));
    const click = (selector, name) => { named(selector, name).focus(); named(selector, name).click(); return pause(); };
    const press = (key) => { page.activeElement.dispatchEvent(new view.KeyboardEvent('keydown', { key, bubbles: true })); return pause(); };
    const enter = (selector, value) => {
        one(selector).value = value;
        for (const kind of ['input', 'change']) one(selector).dispatchEvent(new view.Event(kind));
        return pause();
    };
    const column = (name) => texts(`#rows td:nth-child(${all('#headings th').findIndex((cell) => cell.textContent === name) + 1})`);
    const isInView = (element) => { const box = element.getBoundingClientRect(); return box.width > 0 && box.left >= 0 && box.right <= view.innerWidth; };
";
const FIREFOX_SETTINGS: &str = "user_pref('browser.dom.window.dump.enabled', true);
    user_pref('security.fileuri.strict_origin_policy', false);
    user_pref('network.proxy.type', 1); user_pref('network.dns.disabled', true);";

/// What the body of the async function `script` returns for the page at `address`, in a window 1280 pixels wide. It
/// runs in Chromium, and in an extended run must give the same in Firefox.
#[track_caller]
pub(crate) fn seen(project: &Project, address: &str, script: &str) -> Value {
    let driver = format!(
        "<meta charset=utf-8><iframe src=\"{address}\" width=1280 height=900></iframe><pre></pre><script>onload = async () => {{
           {HELPERS}
           const result = await (async () => {{ {script} }})().catch(String);
           const line = `RESULT ${{JSON.stringify(result).replace(/[<>&]/g, (char) => `\\\\u00${{char.charCodeAt().toString(16)}}`)}}\\n`;
           document.querySelector('pre').textContent = `\\n${{line}}`;
           window.dump?.(line);
         }}</script>"
    );
    project.write("driver.html", driver);
    let result = |line: &str| serde_json::from_str::<Value>(line.strip_prefix("RESULT ")?).ok();
    let sandbox = if project.shell("id -u") == "0\n" { "--no-sandbox" } else { "" };
    let dom = project.shell(&format!(
        "chromium --headless {sandbox} --disable-gpu --no-first-run --disable-background-networking \
         --disable-component-update --allow-file-access-from-files --virtual-time-budget=9000 --dump-dom driver.html 2>/dev/null"
    ));
    let in_chromium = dom.lines().find_map(result).expect("the script ends");
    if is_extended() {
        project.write("firefox/user.js", FIREFOX_SETTINGS);
        let mut firefox = project.program("timeout");
        firefox.arg("120").arg(installed("firefox/bin/firefox")).args(["--headless", "--profile", "firefox"]);
        let mut firefox = firefox
            .arg(project.path("driver.html"))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let in_firefox =
            BufReader::new(firefox.stdout.take().unwrap()).lines().find_map(|line| result(&line.unwrap()));
        super::project::signal(&firefox, libc::SIGTERM);
        firefox.wait().unwrap();
        assert_eq!(in_firefox.as_ref(), Some(&in_chromium), "Firefox differs from Chromium");
    }
    in_chromium
}
