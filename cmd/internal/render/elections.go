package render

import (
	"strings"

	"klamm/admin"
)

// PreferredElections shows elections as kafka-preferred-replica-election does.
func PreferredElections(result admin.Elections, viaZooKeeper bool) View {
	return elections(result, func(page *Page, elected, notNeeded []string) {
		if len(elected) > 0 && viaZooKeeper {
			page.Line("Successfully started preferred replica election for partitions Set(%s)", strings.Join(elected, ", "))
		}
		if len(elected) > 0 {
			page.Line("Successfully completed preferred leader election for partitions %s", strings.Join(elected, ", "))
		}
		if len(notNeeded) > 0 {
			page.Line("Preferred replica already elected for partitions %s", strings.Join(notNeeded, ", "))
		}
	})
}

// LeaderElections shows elections as kafka-leader-election does, which says nothing of
// partitions that needed none unless they were named.
func LeaderElections(result admin.Elections, electionType string, named bool) View {
	return elections(result, func(page *Page, elected, notNeeded []string) {
		if len(elected) > 0 {
			page.Line("Successfully completed leader election (%s) for partitions %s", strings.ToUpper(electionType), strings.Join(elected, ", "))
		}
		if len(notNeeded) > 0 && named {
			page.Line("Valid replica already elected for partitions %s", strings.Join(notNeeded, ", "))
		}
	})
}

// elections leaves the reasons for failures to the command's error.
func elections(result admin.Elections, kafkaLines func(page *Page, elected, notNeeded []string)) View {
	names := map[admin.Outcome][]string{}
	var rows [][]string
	for _, election := range result.Partitions {
		names[election.Outcome] = append(names[election.Outcome], election.String())
		outcome := string(election.Outcome)
		if result.DryRun && election.Outcome == admin.Elected {
			outcome = "would be elected"
		}
		if election.Outcome != admin.NotNeeded {
			rows = append(rows, []string{election.Topic, number(election.Index), Leader(election.Leader), outcome})
		}
	}
	elected, notNeeded := names[admin.Elected], names[admin.NotNeeded]
	return View{
		Value: result,
		Text: func(page *Page) {
			if result.DryRun && len(elected) > 0 {
				page.Line("Would elect leaders for partitions %s", strings.Join(elected, ", "))
				elected = nil
			}
			kafkaLines(page, elected, notNeeded)
		},
		Table: func(page *Page) {
			if len(rows) > 0 {
				page.Table([]string{"TOPIC", "PARTITION", "LEADER", "OUTCOME"}, rows)
			}
			if len(notNeeded) > 0 || len(rows) == 0 {
				page.Line("%d partition%s needed no election.", len(notNeeded), plural(len(notNeeded)))
			}
		},
	}
}
