package render

import "klamm/admin"

// Offsets shows offsets as kafka-get-offsets does.
func Offsets(offsets admin.Offsets) View {
	var rows [][]string
	for _, offset := range offsets.Partitions {
		rows = append(rows, []string{offset.Topic, number(offset.Index), number(offset.Offset)})
	}
	return View{
		Value: offsets,
		Text: func(page *Page) {
			for _, row := range rows {
				page.Line("%s:%s:%s", row[0], row[1], row[2])
			}
		},
		Table: func(page *Page) { page.Table([]string{"TOPIC", "PARTITION", "OFFSET"}, rows) },
	}
}

// RecordDeletion shows the result of kafka-delete-records.
func RecordDeletion(deletion admin.RecordDeletion) View {
	return View{
		Value: deletion,
		Text: func(page *Page) {
			if deletion.DryRun {
				page.Line("Would delete records, leaving:")
			} else {
				page.Line("Executing records delete operation\nRecords delete operation completed:")
			}
			for _, start := range deletion.Partitions {
				if start.Error != "" {
					page.Line("partition: %s\terror: %s", start.Partition, start.Error)
				} else {
					page.Line("partition: %s\tlow_watermark: %d", start.Partition, start.LowWatermark)
				}
			}
		},
		Table: func(page *Page) {
			var rows [][]string
			for _, start := range deletion.Partitions {
				if start.Error == "" {
					rows = append(rows, []string{start.Topic, number(start.Index), number(start.LowWatermark)})
				}
			}
			header := []string{"TOPIC", "PARTITION", "STARTS AT"}
			if deletion.DryRun {
				header[2] = "WOULD START AT"
			}
			page.Table(header, rows)
		},
	}
}
