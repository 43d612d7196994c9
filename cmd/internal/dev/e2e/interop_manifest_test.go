//go:build interop

package e2e

import "testing"

func TestFilesConvergeOnKafkaByPrefixes(t *testing.T) {
	c := newKafkaCluster(t, kafka(t, "3.9"), smallInternalTopics)
	filesConverge(c)
	contains(t, c.try("topics", "--undelete", "--topic", "shop.spare").exits(1).stderr, "only Klamm's controller")
}

func TestRestoreWorksOnKafkasDisksAndKafkaStartsOnIt(t *testing.T) {
	aRestoreWithoutACopyFreezesRetention(newKafkaCluster(t, kafka(t, "3.9"), smallInternalTopics))
}
