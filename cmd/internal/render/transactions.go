package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"klamm/admin"
	"klamm/daemon/client"
)

// tabbed writes a table as kafka-transactions does: each cell is padded to its column's width, and ends with a tab.
func (p *Page) tabbed(header []string, rows [][]string) {
	widths := grid{header, rows}.widths()
	for _, row := range slices.Concat([][]string{header}, rows) {
		var cells []any
		for i, cell := range row {
			cells = append(cells, fmt.Sprintf("%-*s", widths[i], cell))
		}
		p.Line(strings.Repeat("%s\t", len(cells)), cells...)
	}
}

func rowsOf[T any](items []T, row func(T) []string) (rows [][]string) {
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return rows
}

func orNone(value *int64) string {
	if value == nil {
		return "None"
	}
	return number(*value)
}

func timeSince(timestamp int64, now time.Time) time.Duration {
	return now.Sub(time.UnixMilli(timestamp))
}

// TransactionList shows transactional ids.
func TransactionList(list admin.TransactionList) View {
	rows := rowsOf(list.Transactions, func(t admin.TransactionListing) []string {
		return []string{t.ID, number(t.Coordinator), number(t.ProducerID), t.State}
	})
	return View{
		Value: list,
		Text: func(page *Page) {
			page.tabbed([]string{"TransactionalId", "Coordinator", "ProducerId", "TransactionState"}, rows)
		},
		Table: func(page *Page) { page.Table([]string{"TRANSACTIONAL ID", "COORDINATOR", "PRODUCER", "STATE"}, rows) },
	}
}

// Transaction shows one transactional id.
func Transaction(t admin.Transaction, now time.Time) View {
	return View{
		Value: t,
		Text: func(page *Page) {
			var age *int64
			if t.StartTimestamp != nil {
				age = new(now.UnixMilli() - *t.StartTimestamp)
			}
			page.tabbed([]string{
				"CoordinatorId", "TransactionalId", "ProducerId", "ProducerEpoch", "TransactionState", "TransactionTimeoutMs",
				"CurrentTransactionStartTimeMs", "TransactionDurationMs", "TopicPartitions",
			}, [][]string{{
				number(t.Coordinator), t.ID, number(t.ProducerID), number(int32(t.ProducerEpoch)), t.State, number(t.TimeoutMillis),
				orNone(t.StartTimestamp), orNone(age), join(t.Partitions, ",", client.Partition.String),
			}})
		},
		Table: func(page *Page) {
			rows := [][]string{
				{"State", t.State}, {"Coordinator", number(t.Coordinator)}, {"Producer", fmt.Sprintf("%d, epoch %d", t.ProducerID, t.ProducerEpoch)},
				{"Timeout", (time.Duration(t.TimeoutMillis) * time.Millisecond).String()},
			}
			if t.StartTimestamp != nil {
				rows = append(rows, []string{"Began", fmt.Sprintf("%s, %v ago", recordTime(*t.StartTimestamp), timeSince(*t.StartTimestamp, now).Round(time.Second))})
			}
			if len(t.Partitions) > 0 {
				rows = append(rows, []string{"Partitions", byTopic(t.Partitions)})
			}
			page.Table([]string{"TRANSACTIONAL ID", page.safe(t.ID)}, rows)
		},
	}
}

// Producers shows the producers of one partition.
func Producers(found admin.Producers) View {
	return View{
		Value: found,
		Text: func(page *Page) {
			page.tabbed([]string{"ProducerId", "ProducerEpoch", "LatestCoordinatorEpoch", "LastSequence", "LastTimestamp", "CurrentTransactionStartOffset"},
				rowsOf(found.Producers, func(p admin.Producer) []string {
					return []string{number(p.ID), number(int32(p.Epoch)), number(p.CoordinatorEpoch), number(p.LastSequence), number(p.LastTimestamp), orNone(p.TransactionStart)}
				}))
		},
		Table: func(page *Page) {
			page.Table([]string{"PRODUCER", "EPOCH", "COORD. EPOCH", "SEQUENCE", "LAST WRITE", "OPEN FROM"}, rowsOf(found.Producers, func(p admin.Producer) []string {
				return []string{number(p.ID), number(int32(p.Epoch)), number(p.CoordinatorEpoch), number(p.LastSequence), recordTime(p.LastTimestamp), known(p.TransactionStart)}
			}))
		},
	}
}

// HangingTransactions shows the result of find-hanging.
func HangingTransactions(found admin.Producers, now time.Time) View {
	return View{
		Value: found,
		Text: func(page *Page) {
			page.tabbed([]string{"Topic", "Partition", "ProducerId", "ProducerEpoch", "CoordinatorEpoch", "StartOffset", "LastTimestamp", "Duration(min)"},
				rowsOf(found.Producers, func(p admin.Producer) []string {
					return []string{
						p.Topic, number(p.Index), number(p.ID), number(int32(p.Epoch)), number(p.CoordinatorEpoch), orNone(p.TransactionStart),
						number(p.LastTimestamp), number(int64(timeSince(p.LastTimestamp, now) / time.Minute)),
					}
				}))
		},
		Table: func(page *Page) {
			if len(found.Producers) == 0 {
				page.Line("No transaction that has been idle for so long hangs.")
				return
			}
			page.Table([]string{"TOPIC", "PARTITION", "START OFFSET", "PRODUCER", "EPOCH", "IDLE FOR"}, rowsOf(found.Producers, func(p admin.Producer) []string {
				return []string{p.Topic, number(p.Index), known(p.TransactionStart), number(p.ID), number(int32(p.Epoch)), timeSince(p.LastTimestamp, now).Round(time.Second).String()}
			}))
		},
	}
}

// TransactionAbort shows what abort did. Kafka's script prints nothing.
func TransactionAbort(abort admin.TransactionAbort) View {
	tell := func(page *Page) {
		aborted, fenced := "Aborted", "is"
		if abort.DryRun {
			aborted, fenced = "Would abort", "would be"
		}
		page.Line("%s the transaction of producer %d in %s.", aborted, abort.ID, join(abort.Partitions, ", ", client.Partition.String))
		if abort.Fenced != "" {
			page.Line("The producer of transactional.id %s %s fenced, and must start again.", abort.Fenced, fenced)
		}
	}
	return View{Value: abort, Text: func(*Page) {}, Details: tell, Table: tell}
}
