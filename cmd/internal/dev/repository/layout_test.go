package repository

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var root = os.DirFS("../../../..")

// layers lists every package, from the top. Outside its tests, a package imports only those after it.
var layers = []string{
	"cmd/klamm",
	"cmd/internal/cli",
	"cmd/internal/top",
	"cmd/internal/render",
	"cmd/internal/console",
	"cmd/internal/dev/repository",
	"cmd/internal/dev/e2e",
	"cmd/internal/dev/bench",
	"cmd/internal/dev/chaos",
	"cmd/internal/dev/demo",
	"cmd/internal/dev/testbed",
	"admin/manifest",
	"admin",
	"reassign",
	"reassign/internal/driver",
	"inspect",
	"daemon",
	"daemon/client",
	"daemon/internal/zkroute",
	"daemon/internal/route",
	"daemon/internal/preflight",
	"daemon/internal/observe",
	"daemon/internal/api",
	"daemon/internal/roles",
	"daemon/internal/txn",
	"daemon/internal/controller",
	"daemon/internal/controller/decide",
	"daemon/internal/balancer",
	"daemon/planner",
	"daemon/internal/evenout",
	"daemon/internal/group",
	"daemon/internal/group/offsets",
	"daemon/internal/coordinator",
	"daemon/internal/fetcher",
	"daemon/internal/replica",
	"daemon/internal/history",
	"daemon/internal/restore",
	"daemon/internal/backup",
	"daemon/internal/metaops",
	"daemon/internal/zkstore",
	"daemon/internal/zkclient",
	"daemon/internal/sandboxzk",
	"daemon/internal/storage",
	"daemon/internal/storage/cleaner",
	"daemon/internal/storage/filecache",
	"daemon/logdir",
	"daemon/internal/producerstate",
	"daemon/internal/logformat",
	"daemon/internal/wire",
	"daemon/internal/quota",
	"daemon/internal/auth",
	"daemon/internal/record",
	"daemon/internal/config",
	"daemon/internal/undelete",
	"daemon/internal/intent",
	"daemon/internal/job",
	"daemon/internal/events",
	"daemon/internal/load",
	"daemon/internal/rules",
	"daemon/internal/meta",
	"daemon/internal/routine",
	"daemon/internal/vfs",
	"daemon/textfile",
}

// sources parses every Go file but the tests, whatever its build tags, by path from the root.
func sources(t *testing.T) map[string]*ast.File {
	t.Helper()
	files, positions := map[string]*ast.File{}, token.NewFileSet()
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		if err == nil {
			files[name], err = parser.ParseFile(positions, name, text, parser.SkipObjectResolution)
		}
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d source files: %v", len(files), err)
	}
	return files
}

func TestImportsPointDown(t *testing.T) {
	for name, file := range sources(t) {
		importer := path.Dir(name)
		layer := slices.Index(layers, importer)
		if layer < 0 {
			t.Errorf("%s: give package %s its place in layers", name, importer)
		}
		for _, spec := range file.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			if err != nil {
				t.Fatal(err)
			}
			own, isOwn := strings.CutPrefix(imported, "klamm/")
			switch {
			case isOwn && slices.Index(layers, own) <= layer:
				t.Errorf("%s imports %s, which is not below it in layers", name, own)
			case strings.HasPrefix(imported, "github.com/go-zookeeper/") && importer != "daemon/internal/zkclient" && !strings.HasPrefix(importer, "cmd/internal/dev/"):
				t.Errorf("%s imports %s; only zkclient guards against that library's pitfalls", name, imported)
			case imported == "C":
				t.Errorf("%s uses cgo, so the binary would not be static", name)
			}
		}
	}
}

func TestTopLevelIsFixed(t *testing.T) {
	allowed := strings.Fields("cmd daemon admin reassign inspect configs docs go.mod go.sum Makefile README.md")
	ignored, err := fs.ReadFile(root, ".gitignore")
	if err != nil {
		t.Fatal(err)
	}
	for pattern := range strings.FieldsSeq(string(ignored)) {
		allowed = append(allowed, strings.Trim(pattern, "/"))
	}
	entries, err := fs.ReadDir(root, ".")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		matches := func(pattern string) bool {
			matched, err := path.Match(pattern, entry.Name())
			return matched && err == nil
		}
		if !matches(".*") && !slices.ContainsFunc(allowed, matches) {
			t.Errorf("%s does not belong at the top level", entry.Name())
		}
	}
}
