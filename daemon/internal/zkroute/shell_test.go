package zkroute

import (
	"path"
	"strings"
	"testing"
)

func FuzzShellCommands(f *testing.F) {
	for _, seed := range []string{"set -v 3 /a data", "create -s /a/ data", "ls -s /a/", "deleteall /a/..", "delete -v"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		words := strings.Split(line, " ")
		call, err := parseShellCall(words)
		if err == nil && words[0] != "create" && (!path.IsAbs(call.path) || path.Clean(call.path) != call.path) {
			t.Fatalf("%q was accepted, with the path %q", line, call.path)
		}
	})
}
