package render

import (
	"github.com/dustin/go-humanize"

	"klamm/inspect"
)

// LogDirs shows what brokers keep where.
func LogDirs(report inspect.LogDirsReport) View {
	return View{
		Value: report,
		Text: func(page *Page) {
			page.Line("Querying brokers for log directories information")
			page.Line("Received log directory information from brokers %s", join(report.Brokers, ",", func(b inspect.BrokerDirs) string { return number(b.Broker) }))
			page.document(report)
		},
		Table: func(page *Page) {
			var dirs, replicas [][]string
			for _, broker := range report.Brokers {
				for _, dir := range broker.LogDirs {
					var totalBytes int64
					for _, replica := range dir.Replicas {
						totalBytes += replica.SizeBytes
						name := replica.Partition.String()
						if replica.Future {
							name += " (arriving)"
						}
						replicas = append(replicas, []string{number(broker.Broker), dir.Path, name, size(replica.SizeBytes), number(replica.OffsetLag)})
					}
					state := "ok"
					if dir.Error != nil {
						state = "failed"
					}
					dirs = append(dirs, []string{number(broker.Broker), dir.Path, number(len(dir.Replicas)), size(totalBytes), state})
				}
			}
			if len(replicas) > 0 {
				page.Table([]string{"BROKER", "LOG DIR", "PARTITION", "SIZE", "LAG"}, replicas)
				page.Line("")
			}
			page.Table([]string{"BROKER", "LOG DIR", "REPLICAS", "TOTAL SIZE", "STATE"}, dirs)
		},
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
