package render

import (
	"fmt"
	"strings"
	"time"

	"klamm/admin"
	"klamm/daemon/client"
)

// Brokers shows one table of what each broker is, and one of what it carries, so that both fit 80 columns.
func Brokers(list admin.BrokerList) View {
	return View{Value: list, Text: func(page *Page) { brokerTables(page, list) }}
}

func brokerTables(page *Page, list admin.BrokerList) {
	var identities, loads [][]string
	for _, b := range list.Brokers {
		identities = append(identities, []string{number(b.ID), BrokerStatus(b, list.Controller), OrUnknown(b.Address), rackOf(b), Software(b)})
		loads = append(loads, []string{
			number(b.ID), number(b.Replicas), number(b.Leaders), Size(b.SizeBytes), Percent(b.DiskUsedPercent), Rate(b.BytesIn), Rate(b.BytesOut), Rate(b.CopyBytesIn),
		})
	}
	if len(list.Brokers) == 0 {
		page.Line("No broker is registered, or holds a replica.")
		return
	}
	page.Table([]string{"ID", "STATE", "ADDRESS", "RACK", "SOFTWARE"}, identities)
	page.Line("")
	page.Table([]string{"ID", "REPLICAS", "LEADERS", "SIZE", "DISK", "IN", "OUT", "COPY IN"}, loads)
	if list.Controller < 0 {
		page.Line("The cluster has no controller.")
	}
	for _, b := range list.Brokers {
		if b.Live && b.Fault != "" {
			page.Paragraph("", "Broker %d gave no figures: %s", b.ID, b.Fault)
		}
		if !b.Since.IsZero() {
			page.Paragraph("", "%s", StateStory(b, time.Now()))
		}
		for _, disk := range b.Disks {
			if disk.Cordoned {
				page.Paragraph("", "Broker %d puts no new replicas in %s.", b.ID, disk.Path)
			}
		}
	}
}

// StateStory says who gave a broker its state, when and why.
func StateStory(b admin.BrokerSummary, now time.Time) string {
	state := client.BrokerState(b.State).Phrase()
	if b.Replacement != nil {
		state += " in favour of broker " + number(*b.Replacement)
	}
	if !b.Until.IsZero() {
		state += " until " + localTime(b.Until)
	}
	return fmt.Sprintf("Broker %d is %s. Set %s.", b.ID, state, stamp(b.Stamp, now))
}

func rackOf(b admin.BrokerSummary) string {
	if b.Rack == nil && b.Live {
		return missing
	}
	return OrUnknown(b.Rack)
}

// BrokerStatus says whether a broker runs, and whatever else is special about it.
func BrokerStatus(b admin.BrokerSummary, controller int32) string {
	words := []string{"up"}
	switch {
	case !b.Live:
		words[0] = "down"
	case b.Fault != "" && !b.Denied:
		words[0] = "silent"
	}
	if b.State != "active" {
		words = append(words, b.State)
	}
	if b.ID == controller {
		words = append(words, "controller")
	}
	return strings.Join(words, ", ")
}

// Software names what a broker runs.
func Software(b admin.BrokerSummary) string {
	if b.Software == nil || b.Version == nil {
		return OrUnknown(b.Software)
	}
	return *b.Software + " " + *b.Version
}
