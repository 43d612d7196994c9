package config

import "slices"

// section is a heading of the settings page and the rows under it.
type section struct {
	title string
	rows  []setting
}

// table is every setting that is parsed, bound to the fields of b.
func table(b *Broker) []section {
	return []section{
		{"Identity", identitySettings(b)},
		{"Network", networkSettings(b)},
		{"Quotas", quotaSettings(&b.Quotas)},
		{"ZooKeeper", zooKeeperSettings(b)},
		{"Log directories", directorySettings(b)},
		{"Creating and deleting topics", creationSettings(b)},
		{"Leadership", leadershipSettings(b)},
		{"Replication", replicationSettings(b)},
		{"Topics and their defaults", topicSettings(&b.TopicDefaults)},
		{"Compaction", cleanerSettings(&b.Cleaner)},
		{"Consumer groups", slices.Concat(groupSettings(&b.Groups), offsetSettings(&b.Offsets))},
		{"Transactions", transactionSettings(&b.Transactions)},
	}
}

// catalog finds rows by name. They are bound to a Broker that nobody reads, so never assign through them.
var catalog = indexTable()

type index struct {
	broker, topic map[string]*setting
	synonyms      map[string][]*setting
}

func indexTable() index {
	index := index{map[string]*setting{}, map[string]*setting{}, map[string][]*setting{}}
	for _, section := range table(new(Broker)) {
		for _, row := range section.rows {
			if row.name != "" {
				index.broker[row.name] = &row
			}
			if row.topic != "" {
				index.topic[row.topic] = &row
			}
			if row.synonymOf != "" {
				index.synonyms[row.synonymOf] = append(index.synonyms[row.synonymOf], &row)
			}
		}
	}
	return index
}
