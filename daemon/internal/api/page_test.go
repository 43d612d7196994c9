package api

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var update = flag.Bool("update", false, "rewrite the table in docs/protocol.md")

const (
	pagePath    = "../../../docs/protocol.md"
	tableMarker = "<!-- Generated from the dispatch table: go test ./daemon/internal/api -update -->\n"
)

func TestTheProtocolPageListsEveryRequest(t *testing.T) {
	page, err := os.ReadFile(pagePath)
	if err != nil {
		t.Fatal(err)
	}
	prose, _, _ := strings.Cut(string(page), tableMarker)
	want := prose + tableMarker + requestTable()
	if *update {
		if err := os.WriteFile(pagePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Error("docs/protocol.md is stale; run: go test ./daemon/internal/api -update")
	}
}

func requestTable() string {
	versions := map[kmsg.Key]string{}
	for _, route := range table() {
		versions[route.key] = strings.TrimSuffix(fmt.Sprintf("%d to %d", route.oldest, route.newest), " to 0")
	}
	var rows strings.Builder
	rows.WriteString("\n| Key | Request | Versions |\n|---|---|---|\n")
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		supported, ok := versions[key]
		if !ok {
			supported = "not supported"
		}
		if key.Request() != nil {
			fmt.Fprintf(&rows, "| %d | %s | %s |\n", key, key.Name(), supported)
		}
	}
	return rows.String()
}
