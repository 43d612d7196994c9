package render

import (
	"cmp"
	"fmt"

	"klamm/admin"
	"klamm/daemon"
)

// Stopping says nothing on stdout of a real stop, as Kafka's script does not.
func Stopping(brokers []daemon.RunningBroker, dryRun bool) View {
	document := struct {
		Brokers []daemon.RunningBroker `json:"brokers"`
		DryRun  bool                   `json:"dry_run"`
	}{brokers, dryRun}
	verb := "Signalled"
	if dryRun {
		verb = "Would signal"
	}
	return explained(document, dryRun, func(*Page) {}, func(page *Page) {
		for _, broker := range brokers {
			page.Line("%s broker %d, process %d, on %s.", verb, broker.ID, broker.PID, broker.LogDir)
		}
	})
}

// ClusterID is the line of kafka-cluster.
func ClusterID(id string) View {
	return View{Value: map[string]string{"cluster_id": id}, Text: func(page *Page) { page.Line("Cluster ID: %s", id) }}
}

// APIVersions is the lines of kafka-broker-api-versions.
func APIVersions(described admin.APIVersions) View {
	return View{Value: described, Text: func(page *Page) {
		for _, broker := range described.Brokers {
			title := fmt.Sprintf("%s (id: %d rack: %s)", broker.Address, broker.ID, cmp.Or(broker.Rack, "null"))
			if broker.Error != "" {
				page.Line("%s -> ERROR: %s", title, broker.Error)
				continue
			}
			page.Line("%s -> (", title)
			for i, api := range broker.APIs {
				comma := ","
				if i == len(broker.APIs)-1 {
					comma = ""
				}
				page.Line("\t%s(%d): %s%s", api.Name, api.Key, versionRange(api), comma)
			}
			page.Line(")")
		}
	}}
}

func versionRange(api admin.API) string {
	versions := fmt.Sprint(api.Oldest, " to ", api.Newest)
	if api.Oldest == api.Newest {
		versions = fmt.Sprint(api.Newest)
	}
	switch {
	case api.Newest < 0:
		return "UNSUPPORTED"
	case api.Usable < 0:
		return versions
	}
	return fmt.Sprintf("%s [usable: %d]", versions, api.Usable)
}

// Lines shows text that is worded already.
func Lines(lines []string) View {
	return View{Text: func(page *Page) {
		for _, line := range lines {
			page.Line("%s", line)
		}
	}}
}

// ShellGreeting is what zookeeper-shell prints first. Scripts skip it by counting its lines.
func ShellGreeting(address string, interactive bool) View {
	lines := []string{"Connecting to " + address}
	if interactive {
		lines = append(lines, "Welcome to ZooKeeper!", "JLine support is disabled")
	}
	return Lines(append(lines, "", "WATCHER::", "", "WatchedEvent state:SyncConnected type:None path:null"))
}
