package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/mitchellh/go-homedir"

	"klamm/daemon/textfile"
)

const contextsVersion = 1

// contextBook is the file ~/.klamm/contexts.json.
type contextBook struct {
	Version  int            `json:"version"`
	Current  string         `json:"current"`
	Contexts []namedCluster `json:"contexts"` // by name
}

// namedCluster is a way to reach a cluster, and the id that it must turn out to have.
type namedCluster struct {
	Name             string `json:"name"`
	ClusterID        string `json:"cluster_id"`
	BootstrapServers string `json:"bootstrap_server,omitempty"`
	ZooKeeper        string `json:"zookeeper,omitempty"`
	CommandConfig    string `json:"command_config,omitempty"` // a path: secrets stay where they are
}

func (c namedCluster) address() string { return cmp.Or(c.BootstrapServers, c.ZooKeeper) }

func (b *contextBook) names() (names []string) {
	for _, c := range b.Contexts {
		names = append(names, c.Name)
	}
	return names
}

func (b *contextBook) find(name string) (namedCluster, error) {
	if at := slices.Index(b.names(), name); at >= 0 {
		return b.Contexts[at], nil
	}
	return namedCluster{}, fmt.Errorf("there is no context %q (known: %s); add one with klamm context add", name, cmp.Or(strings.Join(b.names(), ", "), "none"))
}

func (b *contextBook) remove(name string) {
	b.Contexts = slices.DeleteFunc(b.Contexts, func(c namedCluster) bool { return c.Name == name })
}

func (a *app) contextsPath() (path string, err error) {
	home := a.Getenv("HOME")
	if home == "" {
		home, err = homedir.Dir()
	}
	return filepath.Join(home, ".klamm", "contexts.json"), err
}

// readContexts takes only a missing file for an empty one: after any other failure, going on
// to the default address could mean the wrong cluster.
func (a *app) readContexts() (contextBook, error) {
	book := contextBook{Version: contextsVersion, Contexts: []namedCluster{}}
	path, err := a.contextsPath()
	if err != nil {
		return book, nil // with no home there are no contexts
	}
	text, err := readFile(a, path, textfile.Read)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return book, nil
	} else if err != nil {
		return book, err
	}
	book.Version = 0
	err = json.Unmarshal(text, &book)
	switch {
	case book.Version > contextsVersion:
		return book, fmt.Errorf("%s has version %d, which a later release of klamm wrote; use that release", path, book.Version)
	case err != nil:
	case book.Version != contextsVersion:
		err = errors.New("it has no version")
	case slices.ContainsFunc(book.Contexts, func(c namedCluster) bool { return c.Name == "" || c.ClusterID == "" || c.address() == "" }):
		err = errors.New("a context lacks its name, cluster_id or address")
	}
	if err != nil {
		return book, fmt.Errorf("%s is damaged: %w; mend it, or move it away and add the contexts again", path, err)
	}
	return book, nil
}

// changeContexts holds a lock from reading to writing, so that commands run at once all count.
func (a *app) changeContexts(change func(*contextBook) error) (book contextBook, err error) {
	path, err := a.contextsPath()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return book, err
	}
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return book, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return book, fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	if book, err = a.readContexts(); err == nil {
		err = change(&book)
	}
	if err != nil {
		return book, err
	}
	text, err := json.MarshalIndent(book, "", "  ")
	if err != nil {
		return book, err
	}
	return book, replaceFile(path, append(text, '\n'), 0o600)
}
