package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/hashicorp/go-multierror"

	"klamm/daemon/textfile"
)

// ReadOptions are the options of Read.
type ReadOptions struct {
	Owner  string              // of the files that name none
	Stdin  io.Reader           // read for the path "-"
	Getenv func(string) string // nil: the process's
}

const ownerLengthMax = 100

var ownerSyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/@-]*$`)

// Read reads cluster files, Strimzi's KafkaTopics and topicctl's topic files. Of a folder it reads every .yaml and .yml file,
// however deep, but for those whose names or folders begin with a dot. The error lists every fault, each with file and line.
func Read(paths []string, options ReadOptions) (*Manifest, error) {
	if options.Getenv == nil {
		options.Getenv = os.Getenv
	}
	r := &reader{ReadOptions: options, Manifest: &Manifest{objects: objects{}, prefixes: map[string]string{}, owners: map[string]int{}}}
	seen := map[string]bool{}
	for _, path := range paths {
		files, err := filesIn(path)
		r.faults = multierror.Append(r.faults, err)
		for _, r.file = range files {
			if absolute, _ := filepath.Abs(r.file); !seen[absolute] || absolute == "" {
				seen[absolute] = true
				r.readFile()
			}
		}
	}
	if err := r.faults.ErrorOrNil(); err != nil {
		return nil, err
	}
	return r.Manifest, nil
}

func filesIn(path string) (files []string, _ error) {
	if info, err := os.Stat(path); path == "-" || err == nil && !info.IsDir() {
		return []string{path}, nil
	} else if err != nil {
		return nil, err
	}
	err := fs.WalkDir(os.DirFS(path), ".", func(inner string, entry fs.DirEntry, err error) error {
		file := filepath.Join(path, inner)
		switch extension := strings.ToLower(filepath.Ext(inner)); {
		case err != nil:
			return fmt.Errorf("in %s: %w", path, err)
		case inner != "." && strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() || strings.HasPrefix(entry.Name(), "."):
		case extension == ".yaml" || extension == ".yml":
			files = append(files, file)
		case entry.Type()&fs.ModeSymlink != 0:
			if info, err := os.Stat(file); err == nil && info.IsDir() { // Left out in silence, its objects could be pruned.
				return fmt.Errorf("%s is a link to a folder, which is not followed; remove it, and give that folder as a path of its own", file)
			}
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no .yaml or .yml file", path)
	}
	return files, err
}

type reader struct {
	ReadOptions
	*Manifest
	faults *multierror.Error

	file  string
	owner string // of the document
}

func (r *reader) at(node ast.Node) string {
	return fmt.Sprintf("%s:%d", r.file, node.GetToken().Position.Line)
}

// fault takes nil too.
func (r *reader) fault(node ast.Node, err error) {
	if err != nil {
		r.faults = multierror.Append(r.faults, fmt.Errorf("%s: %w", r.at(node), err))
	}
}

// yamlFault leaves out the library's excerpt of the file, which may show a password that should not be there.
func (r *reader) yamlFault(err error) {
	if placed, ok := errors.AsType[yaml.Error](err); ok && placed.GetToken() != nil {
		message := placed.GetMessage()
		if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
			message = "expected " + shapeOf(mismatch.DstType.Kind())
		} else if strings.Contains(message, `field "password"`) {
			message = "a password has no place in the file; give password_file or password_env"
		}
		err = fmt.Errorf("%s:%d: %s", r.file, placed.GetToken().Position.Line, message)
	} else {
		err = fmt.Errorf("%s: %w", r.file, err)
	}
	r.faults = multierror.Append(r.faults, err)
}

func shapeOf(kind reflect.Kind) string {
	return cmp.Or(map[reflect.Kind]string{reflect.String: "a single value", reflect.Slice: "a list"}[kind], "keys with values")
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // without the path
	}
	defer func() { _ = file.Close() }() // only read
	return textfile.Read(file)
}

func (r *reader) readFile() {
	var text []byte
	var err error
	if r.file == "-" && r.Stdin != nil {
		text, err = textfile.Read(r.Stdin)
	} else {
		text, err = readText(r.file)
	}
	var parsed *ast.File
	if err == nil {
		parsed, err = parser.ParseBytes(text, 0)
	}
	if err != nil {
		r.yamlFault(err)
		return
	}
	documents := slices.DeleteFunc(parsed.Docs, func(d *ast.DocumentNode) bool {
		return d.Body == nil || d.Body.Type() == ast.NullType || d.Body.Type() == ast.DirectiveType
	})
	if len(documents) == 0 {
		r.empty = append(r.empty, r.file)
	}
	for _, document := range documents {
		r.owner = r.Owner
		ast.Walk(asText{}, document.Body)
		switch root := document.Body; {
		case child(root, "kind") != root || child(root, "apiVersion") != root:
			r.readStrimzi(root)
		case child(root, "meta") != root && child(root, "spec") != root:
			r.readTopicctl(root)
		default:
			r.readOwn(root)
		}
	}
}

// decode reports whether the document has the shape, and no other key.
func (r *reader) decode(root ast.Node, into any) bool {
	err := yaml.NodeToValue(root, into, yaml.Strict())
	if err != nil {
		r.yamlFault(err)
	}
	return err == nil
}

// asText makes every scalar the text that was written, so that YAML does not turn the name 1.10 into 1.1, or 010 into 8.
type asText struct{}

func (v asText) Visit(node ast.Node) ast.Visitor {
	convert := func(value *ast.Node) {
		if slices.Contains([]ast.NodeType{ast.IntegerType, ast.FloatType, ast.BoolType, ast.InfinityType, ast.NanType}, (*value).Type()) {
			*value = ast.String((*value).GetToken())
		}
	}
	switch node := node.(type) {
	case *ast.MappingValueNode:
		convert(&node.Value)
	case *ast.AnchorNode:
		convert(&node.Value)
	case *ast.SequenceNode:
		for i := range node.Values {
			convert(&node.Values[i])
		}
	}
	return v
}

// child follows keys and indexes as far as they lead, to find the line that a fault is on.
func child(node ast.Node, steps ...any) ast.Node {
	for _, step := range steps {
		inner := node
		if anchor, ok := node.(*ast.AnchorNode); ok {
			inner = anchor.Value
		}
		switch inner := inner.(type) {
		case *ast.MappingNode:
			if at := slices.IndexFunc(inner.Values, func(pair *ast.MappingValueNode) bool { return pair.Key.GetToken().Value == step }); at >= 0 {
				node = inner.Values[at].Value
			}
		case *ast.SequenceNode:
			if at, isIndex := step.(int); isIndex && at < len(inner.Values) {
				node = inner.Values[at]
			}
		}
	}
	return node
}

func (r *reader) add(node ast.Node, o *object) {
	o.source, o.owner = r.at(node), r.owner
	if first := r.objects[o.objectID]; first != nil {
		r.fault(node, fmt.Errorf("%v is declared twice; the first is at %s", o.objectID, first.source))
		return
	}
	r.objects[o.objectID] = o
	r.owners[r.owner]++
}

func (r *reader) setOwner(node ast.Node, named string) {
	if r.owner = cmp.Or(named, r.Owner); r.owner != "" && (len(r.owner) > ownerLengthMax || !ownerSyntax.MatchString(r.owner)) {
		r.fault(node, fmt.Errorf("an owner's name is up to %d letters, digits and . _ / @ -, not %.100q", ownerLengthMax, r.owner))
	}
	r.owners[r.owner] += 0
}
