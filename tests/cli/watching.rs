//! `kernelfan watch`, under the ways in which real editors and tools change files.

use std::fs::{self, File};
use std::process::{Child, Command};
use std::time::Duration;

use serde_json::Value;

use crate::support::project::{KERNEL, PLAIN, Project, is_running, signal, wait_until};
use crate::support::{cases, rounds};

/// Several times what the watch needs to react, for showing that it does not.
const A_WHILE: Duration = Duration::from_millis(700);

struct Watch<'a> {
    project: &'a Project,
    child: Child,
}

impl<'a> Watch<'a> {
    fn start(project: &'a Project, arguments: &[&str]) -> Self {
        Self::of(project, project.command(&[&["watch", "--format", "json"], arguments].concat()))
    }

    fn of(project: &'a Project, mut command: Command) -> Self {
        let child = command.stdout(File::create(project.beside("events")).unwrap()).spawn().unwrap();
        Self { project, child }
    }

    fn events(&self, kind: &str) -> Vec<Value> {
        let events =
            self.project.notes("events").into_iter().filter_map(|line| serde_json::from_str(&line).ok());
        events.filter(|event: &Value| event["event"] == kind).collect()
    }

    /// Waits until the outputs are a clean build's, and the last build has ended.
    #[track_caller]
    fn settles(&self) {
        let expected = self.project.clean_outputs();
        wait_until("the outputs are those of a clean build", || {
            let is_turn = |line: &String| {
                line.contains(r#""event":"started""#) || line.contains(r#""event":"finished""#)
            };
            let is_over = self
                .project
                .notes("events")
                .into_iter()
                .rfind(is_turn)
                .is_some_and(|line| line.contains("finished"));
            is_over && self.project.outputs() == expected
        });
    }

    #[track_caller]
    fn follows(&self, script: &str) {
        let before = self.project.outputs();
        self.project.shell(script);
        self.settles();
        assert!(self.project.outputs() != before, "`{script}` made no difference");
    }

    #[track_caller]
    fn ignores(&self, script: &str) {
        std::thread::sleep(A_WHILE);
        let builds = self.events("started").len();
        self.project.shell(script);
        std::thread::sleep(A_WHILE);
        assert_eq!(self.events("started").len(), builds, "`{script}` started a build");
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        signal(&self.child, libc::SIGTERM);
        self.child.wait().unwrap();
    }
}

fn with_header(settings: &str) -> Project {
    let manifest = format!("targets = [\"gfx900\"]\n{settings}\n[[kernel]]\nsource = \"**/*.cl\"");
    let source = format!("#include \"v.h\"\n{KERNEL}");
    Project::new(&[("targets.toml", &manifest), ("src/k.cl", &source), ("src/v.h", "#define VALUE 0\n")])
}

#[test]
fn each_way_of_saving_is_seen_several_times_running() {
    let project = with_header("");
    let watch = Watch::start(&project, &[]);
    watch.settles();
    let ways = [
        "echo TEXT > src/.v.h.tmp; mv src/.v.h.tmp src/v.h",
        "mv src/v.h src/v.h~; echo TEXT > src/v.h; rm src/v.h~",
        ": > src/v.h; echo TEXT >> src/v.h",
    ];
    for (value, way) in (1..).zip(ways.iter().flat_map(|way| vec![way; rounds(2, 5)])) {
        watch.follows(&way.replace("TEXT", &format!("'#define VALUE {value}'")));
    }
    watch.follows("for i in $(seq 1000 1499); do echo \"#define VALUE $i\" > src/v.h; done");
    assert!(watch.events("finished").len() < 100, "a burst is not a build per save");
}

#[test]
fn a_step_follows_its_inputs_and_its_outputs_start_nothing() {
    let project = crate::manifest::generating::with_generated_header();
    let watch = Watch::start(&project, &[]);
    let has_value =
        |value: &str| fs::read_to_string(project.path("gen/v.h")).is_ok_and(|text| text.contains(value));
    for (builds, (script, value)) in
        (1..).zip([("true", "1"), ("echo 2 > new; mv new value.txt", "2"), ("rm gen/v.h", "2")])
    {
        project.shell(script);
        wait_until("it is generated", || has_value(value) && watch.events("finished").len() >= builds);
        watch.ignores("true");
    }
    assert_eq!(project.notes("runs").len(), 2);
    assert!(project.outputs() == project.clean_outputs());
}

#[test]
fn swap_files_readers_and_its_own_outputs_start_nothing() {
    let project = with_header("out-dir = \"src/out\"");
    let watch = Watch::start(&project, &["--cache-dir", "src/cache"]);
    wait_until("the first build ends", || !watch.events("finished").is_empty());
    watch.ignores(
        "touch src/.k.cl.swp src/k.cl~ 'src/#k.cl#' src/4913; ln -s me@host src/.#k.cl; cat src/k.cl src/v.h",
    );
    watch.ignores("mkdir -p .git target; touch .git/a.cl target/b.cl");
    assert_eq!(watch.events("started").len(), 1);

    let fdinfo = project.shell(&format!("cat /proc/{}/fdinfo/*", watch.child.id()));
    let is_watched = |folder: &str| {
        fdinfo.contains(project.shell(&format!("printf ' ino:%x ' $(stat -c %i {folder})")).as_str())
    };
    assert_eq!(
        ["src", ".git", "target", "src/out", "src/cache"].map(is_watched),
        [true, false, false, false, false]
    );
}

#[test]
fn folders_links_headers_the_toolchain_and_the_manifest_are_watched() {
    let mut project = with_header("include = [\"missing/deep\", \"../outside/now\"]");
    project
        .shell("mkdir -p ../outside/one ../outside/two; mv src/v.h ../outside/one; ln -s one ../outside/now");
    project.write("../outside/two/v.h", "#define VALUE 2\n");
    project.script_compiler("");
    let watch = Watch::start(&project, &[]);
    watch.settles();
    watch.follows("echo '#define VALUE 1' > ../outside/one/v.h");
    watch.follows("ln -sfn two ../outside/now");
    watch.follows("echo '#define VALUE 3' > ../outside/two/v.h");
    watch.ignores("mkdir -p a/b");
    watch.follows("mkdir -p missing/deep; echo '#define VALUE 4' > missing/deep/v.h");
    watch.follows("mkdir -p a/b/c/d; cp src/k.cl a/b/c/d/deep.cl");
    watch.follows("rm -r a");
    for value in cases(&[0], [5, 6]) {
        watch.follows(&format!(
            "cp -r src ../new; rm -r src; sleep 0.1; echo '#define VALUE {value}' > ../new/v.h; mv ../new src"
        ));
    }
    watch.follows("echo '#define VALUE 7' > src/v.h");
    watch.follows("sed -i 's/^real \"$@\"/real -O0 \"$@\" -O0/' ../compiler");

    project.edit("targets.toml", "gfx900", "gfx9000");
    wait_until("the mistake is reported", || {
        watch.events("error").iter().any(|error| error["message"].as_str().unwrap().contains("gfx9000"))
    });
    watch.follows("sed -i s/gfx9000/gfx906/ targets.toml");
}

#[test]
fn polling_sees_two_edits_within_a_second_also_when_inotify_runs_out() {
    let project = with_header("");
    let mut starved = project.program("unshare");
    let script = "echo 2 > /proc/sys/user/max_inotify_watches; exec $KERNELFAN watch --format json";
    starved.args(["--map-root-user", "sh", "-ec", script]);
    for (command, warnings) in [(project.command(&["watch", "--format", "json", "--poll"]), 0), (starved, 1)]
    {
        let watch = Watch::of(&project, command);
        watch.settles();
        watch.follows("cp -p src/v.h ../old; echo '#define VALUE 1' > src/v.h; sleep 0.3; echo '#define VALUE 2' > src/v.h; touch -r ../old src/v.h");
        watch.follows("echo '#define VALUE 3' > src/v.h; touch -r ../old src/v.h");
        assert_eq!(watch.events("warning").len(), warnings);
    }
}

#[test]
fn an_overflow_of_events_loses_no_edit() {
    let project = with_header("");
    let watch = Watch::start(&project, &[]);
    watch.settles();
    std::thread::sleep(A_WHILE);
    signal(&watch.child, libc::SIGSTOP);
    let queue: usize = project.shell("cat /proc/sys/fs/inotify/max_queued_events").trim().parse().unwrap();
    for _ in 0..queue / 2 + 1 {
        project.write("src/junk", "");
        fs::remove_file(project.path("src/junk")).unwrap();
    }
    project.write("src/v.h", "#define VALUE 1\n");
    signal(&watch.child, libc::SIGCONT);
    watch.settles();
}

#[test]
fn a_save_ends_the_compiles_that_it_outdates_and_no_other() {
    let mut project = Project::with_kernel(PLAIN, "");
    project.write("other.cl", PLAIN);
    // A trace leaves out all below /proc, so `go` is no input of the compile.
    project.script_compiler(
        "case \"$*\" in *other.cl*) who=other;; *) who=k;; esac\n\
         (while ! test -e /proc/self/root$HERE/go; do sleep 0.02; done) & echo $! >> $HERE/$who; wait",
    );
    let watch = Watch::start(&project, &["-j2"]);
    wait_until("both compile", || project.notes("k").len() + project.notes("other").len() == 2);
    project.edit("k.cl", "= 1", "= 2");
    wait_until("the edited one compiles anew", || project.notes("k").len() == 2);
    assert!(!is_running(&project.notes("k")[0]));
    assert!(is_running(&project.notes("other")[0]));
    project.write("../go", "");
    wait_until("the build ends", || !watch.events("finished").is_empty());
    assert_eq!(project.notes("other").len(), 1);
    watch.settles();
    project.built().compiles(0);
}

#[test]
fn what_just_failed_goes_first_and_its_error_shows_before_the_build_ends() {
    let mut project = Project::with_kernel("#include \"v.h\"\ntpyo\n", "");
    project.write("big.cl", format!("#include \"v.h\"\n{PLAIN}{}", "// long\n".repeat(9999)));
    project.write("v.h", "");
    project.script_compiler("case \"$*\" in *big.cl*) while test -e $HERE/hold; do sleep 0.02; done;; esac");
    let watch = Watch::of(&project, project.command(&["watch", "-j1"]));
    let count = |words: &str| project.notes("events").iter().filter(|line| line.contains(words)).count();
    wait_until("the first build ends", || count("Build completed") == 1);
    project.shell("touch ../hold; echo '#define A' > v.h");
    wait_until("the error shows again", || count("unknown type name 'tpyo'") == 2);
    assert_eq!(count("Build completed"), 1);
    drop(watch);
}

#[test]
fn exec_runs_after_good_builds_only_and_one_at_a_time() {
    let project = with_header("");
    let watch = Watch::start(&project, &["--exec", "sleep 600 & echo $! >> ../runs; wait"]);
    wait_until("the command runs", || project.notes("runs").len() == 1);
    project.write("src/v.h", "tpyo");
    wait_until("the build fails", || watch.events("finished").iter().any(|end| end["failed"] == 1));
    project.write("src/v.h", "#define VALUE 1\n");
    wait_until("the command runs again", || project.notes("runs").len() == 2);
    wait_until("the first run is gone", || !is_running(&project.notes("runs")[0]));
    assert_eq!(watch.events("finished").iter().filter(|end| end["failed"] == 0).count(), 2);
    drop(watch);
    wait_until("the last run is gone", || !is_running(&project.notes("runs")[1]));
}

#[test]
fn a_rebuild_says_what_became_of_each_functions_figures() {
    let project = Project::with_kernel("kernel void k() { __asm__ volatile(\"\" ::: \"v9\"); }", "");
    let watch = Watch::start(&project, &[]);
    watch.settles();
    watch.follows("sed -i s/v9/v99/ k.cl");
    let figures = &watch.events("finished")[1]["changes"][0]["figures"];
    let expected =
        r#"[{"figure":"registers","before":10,"after":100},{"figure":"occupancy","before":10,"after":2}]"#;
    assert_eq!(figures.to_string(), expected);
}

#[test]
fn the_edited_functions_figures_show_before_the_other_archs_are_done() {
    let source = "kernel void k() { __asm__ volatile(\"\" ::: \"v9\"); }";
    let mut project = Project::with_kernel(source, "targets = ['gfx900', 'gfx906']");
    project.script_compiler("case \"$*\" in *gfx906*) while test -e $HERE/hold; do sleep 0.02; done;; esac");
    let watch = Watch::of(&project, project.command(&["watch", "-j2"]));
    let count = |words: &str| project.notes("events").iter().filter(|line| line.contains(words)).count();
    wait_until("the first build ends", || count("Build completed") == 1);
    project.shell("touch ../hold; sed -i s/v9/v99/ k.cl");
    wait_until("the figures show", || count("k/k: registers 10 -> 100, occupancy 10 -> 2 on gfx900") == 1);
    assert_eq!(count("Build completed"), 1);
    project.shell("rm ../hold");
    wait_until("they show for both", || count("on gfx900, gfx906") == 1);
    drop(watch);
}

#[test]
fn the_grid_fits_a_small_terminal_which_is_restored_on_every_exit() {
    let targets = fs::read_to_string(crate::support::tools::repository().join("targets.toml")).unwrap();
    let targets = targets.split("cache-dir").next().unwrap();
    let variants: Vec<_> = (1..=36).collect();
    let kernels =
        format!("[[kernel]]\nsource = \"k.cl\"\nname = \"kernel{{N}}\"\nvariants = {{ N = {variants:?} }}");
    let skipped = "[[override]]\nkernels = [\"!kernel36\"]\nskip = true";
    let project =
        Project::new(&[("targets.toml", &format!("{targets}{kernels}\n{skipped}")), ("k.cl", PLAIN)]);
    let tmux = |arguments: &str| project.shell(&format!("LC_ALL=C.UTF-8 tmux -S ../tmux {arguments}"));
    let shows = |words: &str| {
        wait_until(&format!("the screen shows {words}"), || tmux("capture-pane -p").contains(words));
        tmux("capture-pane -p")
    };
    let script =
        "stty -g > ../before; for i in 1 2 3; do $KERNELFAN watch; echo $? $(stty -g) >> ../after; done";
    tmux(&format!("new-session -d -x 80 -y 24 '{script}'"));

    let screen = shows("22 succeeded, 0 failed");
    assert!(
        variants.iter().all(|n| screen.contains(&format!("kernel{n} "))) && screen.contains("v gfx902"),
        "{screen}"
    );
    assert!(screen.contains(&"✓".repeat(22)), "{screen}");
    project.edit("k.cl", "= 1", "= tpyo");
    let screen = shows("0 succeeded, 22 failed");
    assert!(
        screen.matches("undeclared identifier 'tpyo'").count() == 1 && screen.contains(&"✗".repeat(22)),
        "{screen}"
    );

    for (exits, ending) in
        [(1, "send-keys r q"), (2, "send-keys C-c"), (3, "run-shell 'pkill -TERM -P #{pane_pid}'")]
    {
        wait_until("the watch holds the screen", || tmux("display -p '#{alternate_on}'") == "1\n");
        tmux(ending);
        wait_until("the watch ends", || project.notes("after").len() == exits);
    }
    assert_eq!(
        project.notes("after"),
        [0, 130, 130].map(|code| format!("{code} {}", project.notes("before")[0]))
    );
}

#[test]
fn lost_outputs_are_restored_without_running_the_command_again() {
    let project = with_header("");
    let watch = Watch::start(&project, &["--exec", "echo ran"]);
    watch.settles();
    for script in ["rm target/kernels/gfx900/k.hsaco", "rm -r target", "echo >>target/kernels/gfx900/k.hsaco"]
    {
        project.shell(script);
        watch.settles();
    }
    watch.ignores("true");
    assert_eq!(watch.events("output").len(), 1);
}

#[test]
fn a_replaced_project_folder_is_followed() {
    let project = with_header("");
    let watch = Watch::start(&project, &[]);
    watch.settles();
    let copy = "cd ..; cp -r project new; echo '#define VALUE 1' >new/src/v.h";
    watch.follows(&format!("{copy}; mv project old; mv new project"));
    watch.follows("echo '#define VALUE 2' >src/v.h");
    watch.follows(&format!("{copy}; rm -r project; sleep 0.5; mv new project"));
    watch.follows("echo '#define VALUE 3' >src/v.h");
}

#[test]
fn what_the_command_prints_is_no_command_to_github() {
    let mut project = with_header("");
    project.set_variable("GITHUB_ACTIONS", "true");
    let _watch = Watch::of(&project, project.command(&["watch", "--exec", "echo '::error::a ##[group]b'"]));
    wait_until("the line is shown as text", || {
        project.notes("events").contains(&"| ::error::a ## [group]b".into())
    });
}
