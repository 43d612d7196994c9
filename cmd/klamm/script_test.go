package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestMain lets the test binary stand in for klamm.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "klamm" {
		main()
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestScriptRunsTheBinaryBesideIt(t *testing.T) {
	root := filepath.Join(t.TempDir(), "with spaces")
	script, err := os.ReadFile("kafka-script.sh")
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	for _, dir := range []string{"bin", "alone"} {
		must(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
		must(t, os.WriteFile(filepath.Join(root, dir, "kafka-topics.sh"), script, 0o755))
	}
	must(t, os.Symlink(self, root+"/bin/klamm"))
	must(t, os.Symlink("../bin/kafka-topics.sh", root+"/alone/relative"))
	must(t, os.Symlink(root+"/alone/relative", root+"/absolute"))

	const usage = "Usage:\n  kafka-topics.sh "
	for line, want := range map[string]string{
		`bin/kafka-topics.sh --help`:                          usage,
		`cd bin && sh kafka-topics.sh --help`:                 usage,
		`PATH="$PWD/bin:$PATH" bash kafka-topics.sh --help`:   usage,
		`sh absolute --help`:                                  usage,
		`cd / && sh "$OLDPWD/alone/relative" --help`:          usage,
		`sh bin/kafka-topics.sh --list 'a  *'`:                `unexpected argument "a  *"`,
		`sh bin/kafka-topics.sh >/dev/null; echo "exit $?"`:   "exit 2",
		`sh bin/kafka-topics.sh 2>&1 | grep -c 'exactly one'`: "1\n",
		`sh alone/kafka-topics.sh --list; echo "exit $?"`:     "instead of copying it\nexit 1",
	} {
		t.Run(line, func(t *testing.T) {
			if _, err := exec.LookPath("bash"); err != nil && strings.Contains(line, "bash") {
				t.Skip(err)
			}
			command := exec.Command("sh", "-c", line+"; true")
			command.Dir = root
			if stdout, err := command.Output(); err != nil || !strings.Contains(string(stdout), want) {
				t.Errorf("want %q, got %q and %v", want, stdout, err)
			}
		})
	}
}
