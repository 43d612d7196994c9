//go:build interop

package e2e

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"klamm/cmd/internal/dev/testbed"
)

// runMake runs make in the repository. It may have to compile everything, so it is given longer than other programs.
func runMake(t *testing.T, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "make", append([]string{"--silent", "-C", repositoryRoot(t)}, args...)...)
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

func TestDemo(t *testing.T) {
	contains(t, runMake(t, "demo"), "$ klamm sandbox", "Created topic", "is complete", "Read back all")
}

func TestInstallKeepsKafkasOwnScripts(t *testing.T) {
	prefix := t.TempDir()
	script := filepath.Join(prefix, "bin", "kafka-topics.sh")
	must(t, os.MkdirAll(filepath.Dir(script), 0o755))
	must(t, os.WriteFile(script, []byte("Kafka's own"), 0o755))
	for range 2 {
		contains(t, runMake(t, "install", "PREFIX="+prefix), script)
	}
	equal(t, "the script", readFile(t, script), "Kafka's own")
	contains(t, execute(t, links(prefix+"/bin").Command("kafka-topics", "--help")).exits(0).stdout, "--describe")
	contains(t, readFile(t, prefix+"/lib/systemd/system/klamm.service"), "\nExecStart="+prefix+"/bin/klamm daemon ")
}

func TestInstallUpgradesItsOwnLinksAndScripts(t *testing.T) {
	prefix := filepath.Join(t.TempDir(), "with spaces")
	bin := prefix + "/bin/"
	script := readFile(t, repositoryRoot(t)+"/cmd/klamm/kafka-script.sh")
	must(t, os.MkdirAll(bin, 0o755))
	must(t, os.Symlink("klamm", bin+"kafka-topics.sh"))
	must(t, os.WriteFile(bin+"kafka-acls.sh", []byte(script+"# of an earlier release\n"), 0o755))
	must(t, os.Symlink("elsewhere", bin+"kafka-configs.sh"))

	equal(t, "what was kept", runMake(t, "install", "PREFIX="+prefix), "Kept "+bin+"kafka-configs.sh, which is not Klamm's.\n")
	for _, name := range []string{"kafka-topics.sh", "kafka-acls.sh", "kafka-log-dirs.sh"} {
		equal(t, name, readFile(t, bin+name), script)
		contains(t, execute(t, exec.Command("sh", bin+name, "--help")).exits(0).stdout, "Usage:\n  "+name)
	}
	target, err := os.Readlink(bin + "kafka-configs.sh")
	must(t, err)
	equal(t, "the foreign link", target, "elsewhere")
}

func TestTarballRunsAwayFromTheCheckout(t *testing.T) {
	dist, prefix := t.TempDir(), t.TempDir()
	runMake(t, "dist", "VERSION=v9.8.7", "DISTDIR="+dist)
	tarballs, err := filepath.Glob(dist + "/klamm-v9.8.7-*.tar.gz")
	must(t, err)
	equal(t, "tarballs", len(tarballs), 1)
	execute(t, exec.Command("tar", "-xzf", tarballs[0], "-C", prefix, "--strip-components=1")).exits(0)
	must(t, os.RemoveAll(dist))

	binary, err := elf.Open(prefix + "/bin/klamm")
	must(t, err)
	defer binary.Close()
	libraries, err := binary.ImportedLibraries()
	must(t, err)
	equal(t, "shared libraries", len(libraries), 0)
	contains(t, execute(t, testbed.Klamm(prefix+"/bin/klamm").Command("version")).exits(0).stdout, "v9.8.7")
	for _, completion := range []string{"bash-completion/completions/klamm", "zsh/site-functions/_klamm", "fish/vendor_completions.d/klamm.fish"} {
		contains(t, readFile(t, prefix+"/share/"+completion), "__complete")
	}

	c := newCluster(t, 0)
	c.tools = links(prefix + "/bin")
	for _, id := range "012" {
		c.add().Distribution = shippedConfig{links(prefix + "/bin"), prefix + "/share/klamm/configs/broker-" + string(id) + ".properties"}
	}
	c.start(0, 1, 2)
	c.run("kafka-topics.sh", "--create", "--topic", "shipped")
	equal(t, "the default replication factor", len(c.assignment("shipped")[0]), 3)
	c.holds("shipped", c.produce("shipped", numbered("m", 10, 0)))

	single := newCluster(t, 0)
	single.add().Distribution = shippedConfig{links(prefix + "/bin"), prefix + "/share/klamm/configs/server.properties"}
	single.start(0)
	single.createTopic(ids{0})
}

// shippedConfig runs a broker on a file from configs/, overriding only its addresses and its folder.
type shippedConfig struct {
	links
	path string
}

func (s shippedConfig) Command(name string, args ...string) *exec.Cmd {
	command := s.links.Command(name, s.path)
	text, err := os.ReadFile(args[0])
	command.Err = err
	for line := range strings.FieldsSeq(string(text)) {
		if key, _, _ := strings.Cut(line, "="); key == "listeners" || key == "log.dirs" || key == "zookeeper.connect" {
			command.Args = append(command.Args, "--override", line)
		}
	}
	return command
}
