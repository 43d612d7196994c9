package zkroute

import (
	"slices"
	"strings"
	"testing"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkstore"
)

func TestLargestElectionFitsAZnode(t *testing.T) {
	longest := meta.PartitionID{Topic: strings.Repeat("a", 249), Index: 1 << 30}
	if size := len(zkstore.EncodePartitionList(slices.Repeat([]meta.PartitionID{longest}, electionSizeMax))); size > 990_000 {
		t.Errorf("it takes %d bytes", size)
	}
}
