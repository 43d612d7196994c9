package render

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"klamm/admin"
	"klamm/cmd/internal/console"
	"klamm/daemon/client"
)

// hidden stands for a secret.
const hidden = "(hidden)"

// Configs shows settings as kafka-configs does, which words them differently on each route.
func Configs(configs admin.Configs, inherited, viaZooKeeper bool) View {
	return View{
		Value: configs,
		Text: func(page *Page) {
			for _, entity := range configs.Entities {
				switch {
				case viaZooKeeper && !inherited && entity.Type != client.BrokerLoggers:
					page.Line("Configs for %s are %s", entityTitle(entity.Entity), join(entity.Configs, ",", assignment))
				case entity.Type == client.Users || entity.Type == client.Clients || entity.Type == client.IPs:
					quotaLines(page, entity)
				default:
					configLines(page, entity, inherited)
				}
			}
		},
		Table: func(page *Page) { configTable(page, configs.Entities) },
	}
}

func quotaLines(page *Page, entity admin.EntityConfigs) {
	var quotas, credentials []string
	for _, config := range entity.Configs {
		if rate, err := strconv.ParseFloat(*config.Value, 64); err == nil {
			quotas = append(quotas, config.Name+"="+console.JavaFloat(rate, 64))
		} else {
			credentials = append(credentials, assignment(config))
		}
	}
	if len(quotas) > 0 {
		page.Line("Quota configs for %s are %s", titleWith(entity.Entity, "the default "), strings.Join(quotas, ", "))
	}
	if len(credentials) > 0 {
		page.Line("SCRAM credential configs for %s are %s", entityTitle(entity.Entity), strings.Join(credentials, ", "))
	}
}

func configLines(page *Page, entity admin.EntityConfigs, inherited bool) {
	switch {
	case entity.Name == "":
		page.Line("Default configs for %s in the cluster are:", string(entity.Type))
	case inherited:
		page.Line("All configs for %s %s are:", singular(entity.Type), entity.Name)
	default:
		page.Line("Dynamic configs for %s %s are:", singular(entity.Type), entity.Name)
	}
	for _, config := range entity.Configs {
		page.Line("  %s sensitive=%t synonyms={%s}", assignment(config), config.Sensitive,
			join(config.Synonyms, ", ", func(synonym admin.Config) string { return synonym.Source + ":" + assignment(synonym) }))
	}
}

func configTable(page *Page, entities []admin.EntityConfigs) {
	var rows [][]string
	for _, entity := range entities {
		for _, config := range entity.Configs {
			value := *cmp.Or(config.Value, new(missing))
			if config.Sensitive {
				value = hidden
			}
			name := cmp.Or(entity.Name, "(default)")
			if entity.Client != nil {
				name += ", client " + cmp.Or(*entity.Client, "(default)")
			}
			rows = append(rows, []string{name, config.Name, value, cmp.Or(sourceName(config.Source), missing)})
		}
	}
	if len(rows) == 0 {
		page.Line("Nothing is set.")
		return
	}
	page.Table([]string{strings.ToUpper(singular(entities[0].Type)), "SETTING", "VALUE", "SOURCE"}, rows)
}

func assignment(config admin.Config) string {
	return config.Name + "=" + *cmp.Or(config.Value, new("null"))
}

func singular(kind client.EntityType) string { return strings.TrimSuffix(string(kind), "s") }

func entityTitle(entity client.Entity) string { return titleWith(entity, "default ") }

var entityWords = map[client.EntityType]string{client.Topics: "topic", client.Users: "user-principal", client.Clients: "client-id", client.IPs: "ip"}

func titleWith(entity client.Entity, defaultWords string) string {
	kind := cmp.Or(entityWords[entity.Type], string(entity.Type))
	title := fmt.Sprintf("%s '%s'", kind, entity.Name)
	if entity.Name == "" {
		title = defaultWords + kind
	}
	if entity.Client != nil {
		title += ", " + titleWith(client.Entity{Type: client.Clients, Name: *entity.Client}, defaultWords)
	}
	return title
}

// Reconfiguration shows the result of kafka-configs --alter.
func Reconfiguration(change admin.Reconfiguration, viaZooKeeper bool) View {
	details := func(page *Page) {
		if settingLines(page, change.Changes); !anyChanges(change.Changes) {
			page.Line(nothingChanges)
		}
	}
	return explained(change, change.DryRun, func(page *Page) {
		switch {
		case change.DryRun:
			page.Line("Would update config for %s: set [%s], delete [%s].", entityTitle(change.Entity), strings.Join(change.Set, ", "), strings.Join(change.Deleted, ", "))
		case viaZooKeeper:
			page.Line("Completed updating config for entity: %s.", entityTitle(change.Entity))
		case change.Name == "":
			page.Line("Completed updating default config for %s in the cluster.", string(change.Type))
		default:
			page.Line("Completed updating config for %s %s.", singular(change.Type), change.Name)
		}
	}, details)
}
