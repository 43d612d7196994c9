package repository

import (
	"flag"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite "+exportsPath)

const exportsPath = "testdata/exports.txt"

// Whatever a public package exports is promised for good. The list makes each new promise a visible change.
func TestExportsAreListed(t *testing.T) {
	var exported []string
	for name, file := range sources(t) {
		if file.Name.Name == "main" || strings.Contains(name, "/internal/") || !ast.FileExports(file) {
			continue
		}
		for _, declaration := range file.Decls {
			for _, symbol := range describe(declaration) {
				exported = append(exported, path.Dir(name)+": "+symbol)
			}
		}
	}
	slices.Sort(exported)
	exported = slices.Compact(exported)
	if *update {
		if err := os.WriteFile(exportsPath, []byte(strings.Join(exported, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	text, err := os.ReadFile(exportsPath)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.Split(strings.TrimSpace(string(text)), "\n")
	for _, symbol := range listed {
		if !slices.Contains(exported, symbol) {
			t.Errorf("a broken promise: %s", symbol)
		}
	}
	for _, symbol := range exported {
		if !slices.Contains(listed, symbol) {
			t.Errorf("a new promise: %s", symbol)
		}
	}
	if t.Failed() {
		t.Log("If that is meant, run: go test ./cmd/internal/dev/repository -update")
	}
}

// describe returns a line for each symbol of a declaration from which the unexported names are gone.
func describe(declaration ast.Decl) (lines []string) {
	switch declaration := declaration.(type) {
	case *ast.FuncDecl:
		name := declaration.Name.Name + strings.TrimPrefix(types.ExprString(declaration.Type), "func")
		if declaration.Recv == nil {
			return []string{"func " + name}
		}
		if receiver := types.ExprString(declaration.Recv.List[0].Type); token.IsExported(strings.TrimPrefix(receiver, "*")) {
			return []string{fmt.Sprintf("method (%s) %s", receiver, name)}
		}
	case *ast.GenDecl:
		for _, spec := range declaration.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				lines = append(lines, describeType(spec)...)
			case *ast.ValueSpec:
				lines = append(lines, describeValues(declaration.Tok, spec)...)
			}
		}
	}
	return lines
}

// describeType includes the tags of fields, because they name the fields of the commands' JSON output.
func describeType(spec *ast.TypeSpec) []string {
	prefix := "type " + spec.Name.Name + " "
	if spec.Assign.IsValid() {
		prefix += "= "
	}
	structure, isStruct := spec.Type.(*ast.StructType)
	if !isStruct {
		return []string{prefix + types.ExprString(spec.Type)}
	}
	lines := []string{prefix + "struct"}
	for _, field := range structure.Fields.List {
		kind := types.ExprString(field.Type)
		if field.Tag != nil {
			kind += " " + field.Tag.Value
		}
		if len(field.Names) == 0 {
			lines = append(lines, prefix+"struct, embedded "+kind)
		}
		for _, name := range field.Names {
			lines = append(lines, prefix+"struct, "+name.Name+" "+kind)
		}
	}
	return lines
}

func describeValues(keyword token.Token, spec *ast.ValueSpec) (lines []string) {
	for i, name := range spec.Names {
		line := keyword.String() + " " + name.Name
		if spec.Type != nil {
			line += " " + types.ExprString(spec.Type)
		}
		if keyword == token.CONST && i < len(spec.Values) {
			line += " = " + types.ExprString(spec.Values[i])
		}
		lines = append(lines, line)
	}
	return lines
}
