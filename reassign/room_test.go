package reassign

import (
	"fmt"
	"strings"
	"testing"

	"klamm/daemon/client"
)

func TestPlansThatOverfillADiskAreRefused(t *testing.T) {
	type sizes = map[client.Partition]int64
	a, b := partition("a", 0), partition("a", 1)
	source := client.Disk{Broker: 0, Path: "/s", TotalBytes: 1000, UsableBytes: 0, SizeBytes: sizes{a: 300, b: 200}}
	disk := func(path string, usable int64, held sizes) client.Disk {
		return client.Disk{Broker: 1, Path: path, TotalBytes: 1000, UsableBytes: usable, SizeBytes: held, Volume: fmt.Sprint(usable)}
	}
	copyA := Assignment{Partition: a, Replicas: []int32{0, 1}}
	movingB := map[client.Partition]client.Move{b: {Replicas: []int32{0, 1}, Adding: []int32{1}}}
	for name, test := range map[string]struct {
		disks []client.Disk
		entry Assignment
		moves map[client.Partition]client.Move
		want  string
	}{
		"fits exactly":        {[]client.Disk{disk("/x", 350, nil)}, copyA, nil, ""},
		"eats the reserve":    {[]client.Disk{disk("/x", 349, nil)}, copyA, nil, "broker 1: the plan would overfill the disk: 300 B would arrive, and there is room for 299 B"},
		"beside another move": {[]client.Disk{disk("/x", 400, sizes{b: 50})}, copyA, movingB, "450 B would arrive"},
		"lagging, not copied": {[]client.Disk{disk("/x", 0, sizes{a: 1})}, copyA, nil, ""},
		"only reordered":      {[]client.Disk{disk("/x", 0, sizes{a: 300})}, copyA, movingB, ""},
		"one volume twice":    {[]client.Disk{disk("/x", 250, nil), disk("/y", 250, nil)}, copyA, nil, "room for 200 B"},
		"fits in no one dir":  {[]client.Disk{disk("/x", 250, nil), disk("/y", 260, nil)}, copyA, nil, "no directory has room"},
		"named dir is full":   {[]client.Disk{disk("/x", 900, nil), disk("/y", 60, nil)}, Assignment{a, []int32{1}, []string{"/y/"}}, nil, "broker 1, /y:"},
		"room is not told":    {[]client.Disk{{Broker: 1, TotalBytes: -1, UsableBytes: -1}}, copyA, nil, ""},
	} {
		err := roomFaults(append(test.disks, source), Plan{Partitions: []Assignment{test.entry}}, test.moves, "")
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}
