package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"klamm/inspect"
)

// LogDirs shows what brokers keep where, in the way that was asked for.
func LogDirs(report inspect.LogDirsReport, asked inspect.LogDirsOptions) View {
	return View{
		Value: report,
		Text: func(page *Page) {
			page.Line("Querying brokers for log directories information")
			page.Line("Received log directory information from brokers %s", join(report.Brokers, ",", func(b inspect.BrokerDirs) string { return number(b.Broker) }))
			page.document(kafkasDocument(report))
		},
		Table: func(page *Page) {
			if asked.TotalsBy == "" {
				replicaTable(page, report, asked.BySize)
			} else {
				totalsTable(page, report.Totals, asked.TotalsBy)
			}
			diskTable(page, report)
		},
	}
}

// kafkasDocument leaves out the fields that Kafka's lacks.
func kafkasDocument(report inspect.LogDirsReport) inspect.LogDirsReport {
	report.Brokers = slices.Clone(report.Brokers)
	for i, broker := range report.Brokers {
		report.Brokers[i].LogDirs = slices.Clone(broker.LogDirs)
		for j, dir := range broker.LogDirs {
			report.Brokers[i].LogDirs[j] = inspect.LogDir{Path: dir.Path, Error: dir.Error, Replicas: dir.Replicas}
		}
	}
	return report
}

func replicaTable(page *Page, report inspect.LogDirsReport, bySize bool) {
	type placed struct {
		inspect.Replica
		broker int32
		dir    string
	}
	var replicas []placed
	for _, broker := range report.Brokers {
		for _, dir := range broker.LogDirs {
			for _, replica := range dir.Replicas {
				replicas = append(replicas, placed{replica, broker.Broker, dir.Path})
			}
		}
	}
	if len(replicas) == 0 {
		return
	}
	if bySize {
		slices.SortStableFunc(replicas, func(a, b placed) int { return cmp.Compare(b.SizeBytes, a.SizeBytes) })
	}
	var rows [][]string
	for _, replica := range replicas {
		name := replica.Partition.String()
		if replica.Future {
			name += " (arriving)"
		}
		rows = append(rows, []string{number(replica.broker), replica.dir, name, size(replica.SizeBytes), number(replica.OffsetLag)})
	}
	page.Table([]string{"BROKER", "LOG DIR", "PARTITION", "SIZE", "LAG"}, rows)
	page.Line("")
}

func totalsTable(page *Page, totals []inspect.Total, by string) {
	var rows [][]string
	for _, total := range totals {
		rows = append(rows, []string{total.Name, number(total.ReplicaCount), size(total.SizeBytes)})
	}
	page.Table([]string{strings.ToUpper(by), "REPLICAS", "TOTAL SIZE"}, rows)
	page.Line("")
}

func diskTable(page *Page, report inspect.LogDirsReport) {
	var rows [][]string
	for _, broker := range report.Brokers {
		for _, dir := range broker.LogDirs {
			used, free, state := "-", "-", "ok"
			if usedBytes := dir.TotalBytes - dir.UsableBytes; dir.TotalBytes > 0 {
				used, free = fmt.Sprintf("%s (%.0f%%)", size(usedBytes), 100*float64(usedBytes)/float64(dir.TotalBytes)), size(dir.UsableBytes)
			}
			if dir.Error != nil {
				state = "failed"
			}
			rows = append(rows, []string{number(broker.Broker), dir.Path, number(dir.ReplicaCount), size(dir.SizeBytes), used, free, state})
		}
	}
	page.Table([]string{"BROKER", "LOG DIR", "REPLICAS", "TOTAL SIZE", "DISK USED", "DISK FREE", "STATE"}, rows)
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
