package e2e

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"klamm/cmd/internal/dev/testbed"
)

var oracle = flag.String("oracle", "", "run against this `series` of Apache Kafka, such as 2.8, to see what it does")

// patience bounds every wait. A passing test never spends it, so it is sized for an overloaded machine.
const patience = 60 * time.Second

// suite is what outlives single tests.
var suite struct {
	dir             string
	apacheZooKeeper bool
	closers         []func() error // run last to first
	closersMutex    sync.Mutex
}

func TestMain(m *testing.M) {
	// The tests mostly wait, so run more of them at once than there are cores. A flag still overrides this.
	err := flag.Set("test.parallel", "6")
	if err == nil {
		err = isolateEnvironment()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	for _, closer := range slices.Backward(suite.closers) {
		err = errors.Join(err, closer())
	}
	if err = errors.Join(err, os.RemoveAll(suite.dir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func isolateEnvironment() (err error) {
	suite.dir, err = os.MkdirTemp("", "klamm-e2e-")
	return errors.Join(err,
		os.Unsetenv("KLAMM_BOOTSTRAP_SERVER"),
		os.Unsetenv("KLAMM_ZOOKEEPER"),
		os.Unsetenv("KLAMM_CONTEXT"),
		// By default a binary with the race detector sleeps for a second before it exits.
		os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1"))
}

func atSuiteEnd(closer func() error) {
	suite.closersMutex.Lock()
	defer suite.closersMutex.Unlock()
	suite.closers = append(suite.closers, closer)
}

// once turns a constructor into a fixture that is built for the first test that asks and shared with the others.
func once[T any](build func(*testing.T) (T, error)) func(*testing.T) T {
	var (
		first sync.Once
		value T
		err   = errors.New("a fixture failed in another test")
	)
	return func(t *testing.T) T {
		t.Helper()
		first.Do(func() { value, err = build(t) })
		must(t, err)
		return value
	}
}

// klamm is the binary under test. It has the race detector if the tests do.
var klamm = once(func(t *testing.T) (testbed.Klamm, error) {
	root := repositoryRoot(t)
	binary := filepath.Join(suite.dir, "klamm")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", binary)
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		build.Args = append(build.Args, "-race")
	}
	build.Args = append(build.Args, "./cmd/klamm")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return testbed.Klamm(binary), touchSources(root)
})

// touchSources makes go test's cache, which sees only the files that this process looks at, depend on the binary's.
func touchSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && strings.HasPrefix(entry.Name(), ".") && entry.IsDir() {
			return filepath.SkipDir
		}
		if err == nil && strings.HasSuffix(path, ".go") {
			_, err = os.Stat(path)
		}
		return err
	})
}

func repositoryRoot(t *testing.T) string {
	t.Helper()
	root, err := testbed.RepositoryRoot()
	must(t, err)
	return root
}

// subject is the distribution whose brokers and commands the tests run.
func subject(t *testing.T) testbed.Distribution {
	t.Helper()
	if *oracle != "" {
		return kafka(t, *oracle)
	}
	return klamm(t)
}

func kafka(t *testing.T, series string) testbed.Kafka {
	t.Helper()
	release, err := testbed.FindKafka(series)
	must(t, err)
	return release
}

func startZooKeeper(t *testing.T, dir string) (server *testbed.ZooKeeper, err error) {
	if suite.apacheZooKeeper || *oracle != "" {
		server, err = testbed.NewApacheZooKeeper(dir)
	} else {
		server, err = testbed.NewSandboxZooKeeper(klamm(t), dir)
	}
	if err != nil {
		return nil, err
	}
	return server, server.Start(patiently(t))
}

// sharedZooKeeper serves every cluster but those of tests that stop ZooKeeper. The shared cluster lives at its root,
// each of the others under a chroot.
var sharedZooKeeper = once(func(t *testing.T) (*testbed.ZooKeeper, error) {
	server, err := startZooKeeper(t, filepath.Join(suite.dir, "zookeeper"))
	if err == nil {
		atSuiteEnd(func() error {
			server.Kill()
			return crashIn(server.OutputPath)
		})
	}
	return server, err
})

var sharedBrokers = once(func(t *testing.T) (*testbed.Cluster, error) {
	brokers := &testbed.Cluster{
		Dir:          filepath.Join(suite.dir, "shared"),
		ZooKeeper:    sharedZooKeeper(t).Address,
		Distribution: subject(t),
		Settings:     steady,
	}
	atSuiteEnd(func() (err error) {
		brokers.Close()
		for _, broker := range brokers.Brokers {
			err = errors.Join(err, crashIn(broker.OutputPath))
		}
		return err
	})
	return brokers, brokers.Grow(patiently(t), 3)
})
