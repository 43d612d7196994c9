package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// appAtHome has a home of its own, with these contents in its file of contexts.
func appAtHome(t *testing.T, contents string, env map[string]string) *app {
	t.Helper()
	home := t.TempDir()
	if err := os.Mkdir(filepath.Join(home, ".klamm"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(home, ".klamm", "contexts.json"), []byte(contents), 0o644); err != nil {
		t.Fatal(err)
	}
	return &app{Process: Process{Getenv: func(key string) string {
		if key == "HOME" {
			return home
		}
		return env[key]
	}}}
}

// The sample is never regenerated: what one release wrote, every later one must read.
func TestVersionOneContextsChooseTheCluster(t *testing.T) {
	sample, err := os.ReadFile("testdata/version-1/contexts.json")
	if err != nil {
		t.Fatal(err)
	}
	prod := namedCluster{"prod", "q1Sh-9_ISia_zwGINzRvyQ", "kafka1.example:9093,kafka2.example:9093", "", "/etc/klamm/prod.properties"}
	staging := namedCluster{"staging", "MkU3OEVBNTcwNTJENDM2Qg", "", "zk1.example:2181/staging", ""}
	elsewhere := namedCluster{Name: "prod", ClusterID: prod.ClusterID, ZooKeeper: "z"}
	for name, test := range map[string]struct {
		flags target
		env   map[string]string
		want  namedCluster
	}{
		"the default":             {want: prod},
		"named in the variable":   {env: map[string]string{"KLAMM_CONTEXT": "staging"}, want: staging},
		"flag before variables":   {target{contextName: "staging"}, map[string]string{"KLAMM_CONTEXT": "prod", "KLAMM_ZOOKEEPER": "z"}, staging},
		"address before default":  {env: map[string]string{"KLAMM_ZOOKEEPER": "z"}, want: namedCluster{ZooKeeper: "z"}},
		"flag with an address":    {flags: target{contextName: "prod", zooKeeper: "z"}, want: elsewhere},
		"variable and an address": {target{zooKeeper: "z"}, map[string]string{"KLAMM_CONTEXT": "prod"}, elsewhere},
	} {
		test.flags.app = appAtHome(t, string(sample), test.env)
		if got, err := test.flags.destination(); err != nil || got != test.want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestUnreadableContextsStopEveryCommandAndAreKept(t *testing.T) {
	for contents, want := range map[string]string{
		`{"version":2,"contexts":{}}`: "a later release",
		`{"contexts":[]}`:             "no version",
		`{"version":1,`:               "damaged",
		`{"version":1,"contexts":[{"name":"a","zookeeper":"z"}]}`: "lacks its name, cluster_id",
	} {
		a := appAtHome(t, contents, nil)
		_, reading := (&target{app: a}).destination()
		_, writing := a.changeContexts(func(*contextBook) error { return nil })
		if !strings.Contains(fmt.Sprint(reading), want) || !strings.Contains(fmt.Sprint(writing), want) {
			t.Errorf("%s: got %v and %v", contents, reading, writing)
		}
	}
}

func TestConcurrentChangesToContextsAllCountAndStayPrivate(t *testing.T) {
	a := appAtHome(t, `{"version":1}`, nil)
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			if _, err := a.changeContexts(func(book *contextBook) error {
				book.Contexts = append(book.Contexts, namedCluster{Name: fmt.Sprint(i), ClusterID: "c", ZooKeeper: "z"})
				return nil
			}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if book, err := a.readContexts(); err != nil || len(book.Contexts) != 8 {
		t.Errorf("got %+v, %v", book, err)
	}
	if info, err := os.Stat(filepath.Join(a.Getenv("HOME"), ".klamm", "contexts.json")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}
