package render

import (
	"time"

	"klamm/admin"
	"klamm/daemon/client"
)

// DeletedTopics shows what can return. As text it is a line for each, with tabs between name, id, bytes and the end of its time.
func DeletedTopics(list admin.DeletedTopics, now time.Time) View {
	return View{
		Value: list,
		Text: func(page *Page) {
			for _, topic := range list.Topics {
				page.Line("%s\t%s\t%d\t%s", topic.Name, topic.ID, topic.SizeBytes, topic.Until.Format(time.RFC3339))
			}
		},
		Table: func(page *Page) {
			if len(list.Topics) == 0 {
				page.Line("No deleted topic is kept.")
				return
			}
			var rows [][]string
			for _, topic := range list.Topics {
				rows = append(rows, []string{topic.Name, topic.ID, Size(client.Figure(topic.SizeBytes)), Age(topic.DeletedAt, now) + " ago", Age(now, topic.Until)})
			}
			page.Table([]string{"TOPIC", "ID", "SIZE", "DELETED", "TIME LEFT"}, rows)
			for _, topic := range list.Topics {
				if topic.Obstacle != "" {
					page.Paragraph("", "Topic %s cannot return now: %s.", topic.Name, topic.Obstacle)
				}
			}
		},
	}
}

// Undeletion names the topics that are back.
func Undeletion(back admin.DeletedTopics) View {
	return View{Value: back, Text: func(page *Page) {
		for _, topic := range back.Topics {
			page.Paragraph("", "%s topic %s as it was at %s.", done(back.DryRun, "Undeleted", "undelete"), topic.Name, localTime(topic.DeletedAt))
		}
	}}
}

// Purge names the topics that were deleted, and those that can return no longer.
func Purge(deletion admin.Deletion, purged admin.DeletedTopics) View {
	value := struct {
		admin.Deletion
		Purged []client.DeletedTopic `json:"purged"`
	}{deletion, purged.Topics}
	return View{Value: value, Text: func(page *Page) {
		for _, name := range deletion.Topics {
			page.Line("%s topic %s.", done(deletion.DryRun, "Deleted", "delete"), name)
		}
		for _, topic := range purged.Topics {
			page.Paragraph("", "%s topic %s, deleted at %s (%s).", done(deletion.DryRun, "Purged", "purge"), topic.Name, localTime(topic.DeletedAt), Size(client.Figure(topic.SizeBytes)))
		}
	}}
}

func done(dryRun bool, past, verb string) string {
	if dryRun {
		return "Would " + verb
	}
	return past
}
